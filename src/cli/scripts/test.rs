//! `setpoint test`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;

use crate::cli::output::{Output, Painter, Style, clean, counted, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::folder::{Places, Watch};
use crate::sandbox::testing::{Suite, TestResult};
use crate::script::{Sources, coverage, is_test_file, limits};

const EXAMPLES: &str = "\
Examples:
  setpoint test                    Run every test in the controllers folder
  setpoint test website            Run website.test.rhai
  setpoint test --faults 200       Run each test 200 more times, with crashes, refused writes and stale reads
  setpoint test it_scales --seed 7 Repeat one failure
  setpoint test --watch --coverage Run them after each save, and name the lines that none has run";

/// A save is several events.
const CALM: Duration = Duration::from_millis(100);

/// Run the NAME.test.rhai files, on a virtual clock and with no daemon
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Test {
    /// Only these controllers' tests, or else the tests with this in their name
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Also run each test under the faults of seeds 1 to N
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    faults: u64,
    /// Also run each test under the faults of this seed
    #[arg(long, value_name = "N", conflicts_with = "faults")]
    seed: Option<u64>,
    /// Run the built-in controllers' tests too
    #[arg(long)]
    built_in: bool,
    /// Say which lines of the scripts no test has run
    #[arg(long)]
    coverage: bool,
    /// Run again whenever a script or a manifest is saved
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

impl Test {
    pub fn run(self, folders: &Folders) -> Outcome {
        if !self.watch {
            return self.run_once(folders);
        }
        let (wake, woken) = mpsc::channel();
        let mut watch = Watch::new(move || _ = wake.send(()));
        loop {
            // Before the run, so that a save during it is not missed.
            watch.follow(places(folders));
            if let Some(failure) = watch.failure() {
                return Err(Failure::new(format!("can't watch the folders: {failure}")));
            }
            self.run_once(folders).err().map(Failure::report);
            eprintln!("\nwaiting for a save; Ctrl-C ends it\n");
            _ = woken.recv();
            while woken.recv_timeout(CALM).is_ok() || !watch.being_written().is_empty() {}
        }
    }

    fn run_once(&self, folders: &Folders) -> Outcome {
        let (started, mut sources) = (Instant::now(), folders.sources()?);
        // What an earlier run has left is of other texts.
        coverage::take();
        sources.is_covered = self.coverage;
        let suite = Arc::new(self.suite(folders, &sources)?);
        let seeds = self.seed.map_or(1..=self.faults, |seed| seed..=seed);
        let mut results: Vec<TestResult> = Vec::new();
        let add = |results: &mut Vec<TestResult>, result| {
            if !self.output.is_json() {
                print(&result, results.last());
            }
            results.push(result);
        };
        for result in run_all(suite.clone(), seeds.clone())? {
            add(&mut results, result?);
        }
        let covered = self.coverage.then(|| suite.coverage(self.built_in));
        if self.names.is_empty() {
            suite.slips(&results).into_iter().for_each(|slip| add(&mut results, slip));
        }
        let failed = results.iter().filter(|result| result.failure.is_some()).count();
        match covered {
            Some(covered) if self.output.is_json() => print_json(&json!({ "tests": results, "coverage": covered })),
            None if self.output.is_json() => print_json(&results),
            _ => {
                covered.iter().for_each(|covered| super::coverage::print(covered));
                let under =
                    if seeds.is_empty() { String::new() } else { format!(" under {}", counted(seeds.count(), "seed")) };
                let (passed, time) = (results.len() - failed, started.elapsed().as_secs_f64());
                print_line(format_args!("\n{passed} passed{under}, {failed} failed, in {time:.2} s"));
            }
        }
        if failed == 0 { Ok(()) } else { Err(Failure::Exit(1)) }
    }

    fn suite(&self, folders: &Folders, sources: &Sources) -> Result<Suite, Failure> {
        let mut files = if self.built_in { sources.paths() } else { sources.own_paths().collect() };
        files.retain(|path| is_test_file(path));
        if files.is_empty() {
            let folder = folders.controllers.display();
            return Err(Failure::new(format!(
                "{folder} has no NAME.test.rhai; `setpoint controllers new KIND` writes one"
            )));
        }
        let mut suite = Suite::load(sources, &files).map_err(|errors| {
            errors.iter().for_each(|error| print_line(error.render()));
            Failure::Exit(1)
        })?;
        let chooses = |name: &str, test: &crate::sandbox::testing::Test| {
            // A file is named with or without its folder, and a package stands for all of its files.
            let given = name.trim_end_matches(".rhai").trim_end_matches(".test").trim_end_matches('/');
            let is_named = |subject: &str| {
                let ends = |it: &str| format!("/{given}").ends_with(&format!("/{it}"));
                ends(subject)
                    || subject.split_once('/').is_some_and(|(package, own)| {
                        ends(package) || own == given || subject.replace('/', ".") == given
                    })
            };
            let is_file = files.iter().any(|file| is_named(file.trim_end_matches(".test.rhai")));
            if is_file { is_named(test.subject()) } else { test.name.contains(name) }
        };
        if let Some(name) = self.names.iter().find(|name| !suite.tests.iter().any(|test| chooses(name, test))) {
            return Err(Failure::new(format!("no test file or test is named like {name:?}")));
        }
        suite.tests.retain(|test| self.names.is_empty() || self.names.iter().any(|name| chooses(name, test)));
        Ok(suite)
    }
}

/// The two folders, and all that are in them.
fn places(folders: &Folders) -> Places {
    let mut places = Places::default();
    for root in [&folders.controllers, &folders.manifests] {
        places.add_entry(root);
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let folders = walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_shown).flatten();
        folders.filter(|entry| entry.file_type().is_dir()).for_each(|entry| places.add_folder(entry.path()));
    }
    places
}

/// Runs the tests on every core, and gives their results in the tests' order.
fn run_all(
    suite: Arc<Suite>,
    seeds: std::ops::RangeInclusive<u64>,
) -> Result<impl Iterator<Item = Result<TestResult, Failure>>, Failure> {
    let (count, next, (sender, results)) = (suite.tests.len(), Arc::new(AtomicUsize::new(0)), mpsc::channel());
    let work = move || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(test) = suite.tests.get(at) else { return };
            drop(sender.send((at, suite.run(test, seeds.clone()))));
        }
    };
    for _ in 0..std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(count) {
        limits::spawn("test", work.clone())?;
    }
    let mut early = BTreeMap::new();
    Ok((0..count).map(move |at| {
        loop {
            if let Some(result) = early.remove(&at) {
                return Ok(result);
            }
            early.extend([results
                .recv()
                .map_err(|_| Failure::new("Setpoint itself failed in a test; please report it"))?]);
        }
    }))
}

fn print(result: &TestResult, previous: Option<&TestResult>) {
    let painter = Painter::stdout();
    if previous.is_none_or(|previous| previous.file != result.file) {
        print_line(painter.paint(Style::Bold, clean(&result.file)));
    }
    let mark =
        result.failure.as_ref().map_or(painter.paint(Style::Green, "ok  "), |_| painter.paint(Style::Red, "FAIL"));
    print_line(format_args!("  {mark}  {}", result.name));
    let indented = |line: &str| print_line(format!("        {}", clean(line)).trim_end());
    result.printed.iter().flat_map(|text| text.lines()).for_each(indented);
    result.warnings.iter().for_each(|warning| indented(&format!("warning: {warning}")));
    let Some(failure) = &result.failure else { return };
    failure.error.render().lines().for_each(indented);
    if !failure.story.is_empty() {
        indented("how it came to that:");
        failure.story.iter().for_each(|line| indented(line));
    }
    if let Some(seed) = failure.seed {
        indented(&format!("it fails under seed {seed}; to see it again: setpoint test {} --seed {seed}", result.name));
    }
}
