//! Runs the functions of `NAME.test.rhai` files, each in a sandbox of its own.

mod fake_files;
mod fakes;
mod functions;
mod invariants;
mod rule_functions;
mod run;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use rhai::{Module, exported_module};
use serde::Serialize;

use self::run::TestRun;
use super::faults::Faults;
use crate::object::{Diagnostic, KindId};
use crate::script::compile::{Compiler, Unit};
use crate::script::{self, Script, Sources, coverage, define_kinds, is_test_file, lint, load_all, reference};
use crate::store::disk::Snapshot;
use crate::store::{Environment, Store};

/// The field manager of a test's own writes.
pub const WRITER: &str = "test";

static FUNCTIONS: LazyLock<Arc<Module>> = LazyLock::new(|| Arc::new(functions()));

/// The functions that only tests have.
pub fn functions() -> Module {
    let mut all = exported_module!(functions::functions);
    all.combine_flatten(exported_module!(rule_functions::functions));
    all.combine_flatten(exported_module!(fakes::functions));
    all
}

pub static SIGNATURES: LazyLock<lint::Signatures> = LazyLock::new(|| {
    let all = reference::functions_of(functions());
    lint::collect(all.iter().flat_map(|it| it.forms.iter().map(|form| (it.name.clone(), form.len()))))
});

/// The user's test files that compile, and yet have no test that can be run.
pub fn malformed(sources: &Sources) -> Vec<Diagnostic> {
    let mut compiler = Compiler::new(sources, |_| false);
    let units = sources.own_paths().filter(|path| is_test_file(path)).filter_map(|path| compiler.compile(path).ok());
    units.filter_map(|unit| tests_in(&unit).err()).collect()
}

pub struct Test {
    unit: Arc<Unit>,
    pub name: String,
}

pub struct Suite {
    scripts: Vec<Arc<Script>>,
    /// Where `apply_file` starts.
    project: PathBuf,
    sources: Sources,
    /// What every test begins with: the namespaces, the scripts' kinds and a Node.
    initial_state: OnceLock<Result<Snapshot, Diagnostic>>,
    pub tests: Vec<Test>,
}

#[derive(Serialize)]
pub struct Failure {
    pub error: Diagnostic,
    /// `None` if it fails without faults.
    pub seed: Option<u64>,
    pub story: Vec<String>,
}

#[derive(Serialize)]
pub struct TestResult {
    pub file: String,
    pub name: String,
    pub printed: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    pub failure: Option<Failure>,
    /// What `errors` has shown to the test.
    #[serde(skip)]
    pub seen: Vec<String>,
}

/// What a run without faults leaves for those with faults to go by.
struct Baseline {
    writes: usize,
    counts: BTreeMap<KindId, usize>,
}

impl Test {
    pub fn file(&self) -> &str {
        &self.unit.label
    }

    /// The name of the controller that it stands beside.
    pub fn subject(&self) -> &str {
        self.unit.path.trim_end_matches(".test.rhai")
    }

    fn at_start(&self, message: String) -> Diagnostic {
        self.unit.at_function(&self.name, message)
    }
}

/// The tests of one file, from top to bottom.
fn tests_in(unit: &Arc<Unit>) -> Result<Vec<Test>, Diagnostic> {
    let mut functions: Vec<_> =
        unit.ast().iter_fn_def().filter(|function| function.name.starts_with("test_")).collect();
    functions.sort_by_key(|function| function.body.start_position().line());
    if let Some(odd) = functions.iter().find(|function| !unit.has_function(&function.name, 0)) {
        let message = format!("the test `{}` must have no parameters and not be private", odd.name);
        return Err(unit.at_function(&odd.name, message).hint("give a function that is no test another name"));
    }
    if functions.is_empty() {
        return Err(Diagnostic::new(&unit.label, "the file has no tests").hint("add: fn test_it_works() { … }"));
    }
    Ok(functions.iter().map(|function| Test { unit: unit.clone(), name: function.name.to_string() }).collect())
}

impl Suite {
    /// Compiles every controller, and these test files.
    pub fn load(sources: &Sources, files: &[&str]) -> Result<Self, Vec<Diagnostic>> {
        let ((scripts, mut errors), mut tests) = (load_all(sources), Vec::new());
        let mut compiler = Compiler::new(sources, |path| files.contains(&path) || path.contains('/'));
        for file in files {
            let found = compiler.compile(file).and_then(|unit| tests_in(&unit));
            found.map_or_else(|error| errors.push(error), |found| tests.extend(found));
        }
        if !errors.is_empty() {
            return Err(Diagnostic::in_order(errors));
        }
        let project = sources.folder().parent().map(PathBuf::from).unwrap_or_default();
        Ok(Self { scripts, project, sources: sources.clone(), initial_state: OnceLock::new(), tests })
    }

    /// The errors that `check` finds in the scripts, each as a test that has failed. Those are left out that one of these
    /// tests has failed on already, or has looked for.
    pub fn slips(&self, results: &[TestResult]) -> Vec<TestResult> {
        let mut sources = self.sources.clone();
        sources.is_covered = false;
        let store = Store::in_memory(Environment::default());
        define_kinds(&store, &self.scripts);
        let found = script::check(&sources, &self.scripts, &store.kinds().with_metrics(), Some(&SIGNATURES), false);
        let failed = |error: Diagnostic| TestResult {
            file: error.file.clone(),
            name: "check".into(),
            printed: Vec::new(),
            warnings: Vec::new(),
            failure: Some(Failure { error, seed: None, story: Vec::new() }),
            seen: Vec::new(),
        };
        let failures = results.iter().filter_map(|result| Some(result.failure.as_ref()?.error.location()));
        let told: Vec<String> = failures.chain(results.iter().flat_map(|result| result.seen.clone())).collect();
        let is_new = |error: &Diagnostic| {
            let line = format!("{}:{}:", error.file, error.place.as_ref().map_or(0, |place| place.line));
            !told.iter().any(|told| told.contains(&line))
        };
        found.errors.into_iter().filter(is_new).map(failed).collect()
    }

    /// Of the files that the controllers and rules are made of.
    pub fn coverage(&self, with_built_ins: bool) -> Vec<coverage::FileCoverage> {
        let layers = || self.scripts.iter().flat_map(|script| script.unit.all_layers());
        let is_wanted = |label: &str| layers().any(|it| it.label == label && (with_built_ins || !it.is_built_in));
        coverage::take().into_iter().filter(|covered| is_wanted(&covered.file)).collect()
    }

    /// Runs a test without faults and then under each seed, until it fails.
    pub fn run(&self, test: &Test, seeds: impl IntoIterator<Item = u64>) -> TestResult {
        let (file, name) = (test.file().into(), test.name.clone());
        let initial_state = match self.initial_state.get_or_init(|| TestRun::initial_state(&self.scripts)) {
            Ok(initial_state) => initial_state,
            Err(error) => {
                let failure = Some(Failure { error: error.clone(), seed: None, story: Vec::new() });
                return TestResult { file, name, printed: Vec::new(), warnings: Vec::new(), failure, seen: Vec::new() };
            }
        };
        let run = TestRun::new(self, test, initial_state, 0);
        let (outcome, printed) = (run.run(None), run.printed());
        let under_faults = |baseline: Baseline| {
            seeds.into_iter().find_map(|seed| {
                let faults = Faults::new(seed, baseline.writes);
                let failure = TestRun::new(self, test, initial_state, seed).run(Some((faults, &baseline))).err()?;
                Some(Failure { seed: Some(seed), ..*failure })
            })
        };
        let failure = outcome.map_or_else(|failure| Some(*failure), under_faults);
        TestResult { file, name, printed, warnings: run.warnings.take(), failure, seen: run.seen.take() }
    }
}
