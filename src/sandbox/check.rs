//! Finds the errors in a project's scripts and manifests, on a store of its own.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::plan::refused_writes;
use super::testing;
use crate::folder::{self, Remark, Unsaved};
use crate::object::{Clock, Findings};
use crate::rules::Rules;
use crate::script::{self, Script, Sources, define_kinds, load_all};
use crate::store::{Environment, Store};

pub struct Checked {
    pub findings: Findings,
    /// The objects that can't be applied until something else has been.
    pub waiting: Vec<Remark>,
    /// How many manifests there are.
    pub files: usize,
    pub scripts: Vec<Arc<Script>>,
    /// With the scripts' kinds and the manifests' objects.
    pub store: Store,
}

pub struct Project<'a> {
    pub sources: &'a Sources,
    pub manifests: &'a Path,
    pub unsaved: &'a Unsaved,
    /// Whether the built-in scripts and their tests are checked too.
    pub with_built_ins: bool,
}

/// `print` gets what rules print.
pub fn check(project: Project, print: impl Fn(&str) + Send + Sync + 'static) -> Checked {
    let Project { sources, manifests, unsaved, with_built_ins } = project;
    let store = Store::in_memory(Environment { clock: Clock::starting_at(Timestamp::now()), seed: None });
    let (scripts, mut errors) = load_all(sources);
    errors.extend(define_kinds(&store, &scripts).into_iter().map(|(_, error)| error));
    let rules = Rules::enforce(&store, &scripts, print);
    let report = folder::apply_unsaved(&store, manifests, unsaved);

    // Only now are the kinds known that manifests define.
    let kinds = store.kinds().with_metrics();
    let mut findings = script::check(sources, &scripts, &kinds, Some(&testing::signatures()), with_built_ins);
    findings.errors.extend(errors.into_iter().chain(testing::malformed(sources)));
    let mut findings = findings.in_order();
    findings.add(Findings { errors: report.errors, warnings: report.warnings });
    findings.errors.extend(folder::blame_unsaved(
        &store,
        manifests,
        unsaved,
        &refused_writes(&store, &scripts, &rules),
    ));
    findings.add(rules.findings(&store));
    Checked { findings, waiting: report.waiting, files: report.files, scripts, store }
}
