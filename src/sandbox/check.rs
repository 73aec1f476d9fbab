//! Finds the errors in a project's scripts and manifests, on a store of its own.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::plan::refused_writes;
use super::testing;
use crate::folder::{self, Remark, Unsaved};
use crate::object::{Clock, Findings};
use crate::rules::Rules;
use crate::script::{self, Script, Sources, define_kinds, load_those};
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
    pub built_ins: BuiltIns,
}

/// How much is done with the built-in scripts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuiltIns {
    /// They are compiled only if a verdict can depend on them.
    AsNeeded,
    Loaded,
    /// With their tests.
    Checked,
}

/// Whether a built-in script defines a kind or has rules. Its text shows that, and most need never be compiled.
fn judges_manifests(text: &str) -> bool {
    let controlled = text.split_once("const CONTROLS").and_then(|(_, rest)| rest.split("kind:").next());
    controlled.is_some_and(|it| it.contains("\"setpoint.local/v1\""))
        || ["\nfn validate(", "\nfn mutate("].iter().any(|sign| text.contains(sign))
}

/// `print` gets what rules print.
pub fn check(project: Project, print: impl Fn(&str) + Send + Sync + 'static) -> Checked {
    let Project { sources, manifests, unsaved, built_ins } = project;
    let store = Store::in_memory(Environment { clock: Clock::starting_at(Timestamp::now()), seed: None });
    // A user's version of a module can break any of them.
    let needs_all = built_ins != BuiltIns::AsNeeded || sources.changes_built_ins();
    let is_needed = |name: &str| needs_all || Sources::built_in(&format!("{name}.rhai")).is_none_or(judges_manifests);
    let (mut scripts, mut errors) = load_those(sources, is_needed);
    errors.extend(define_kinds(&store, &scripts).into_iter().map(|(_, error)| error));
    let rules = Rules::enforce(&store, &scripts, print);
    let report = folder::apply_for_check(&store, manifests, unsaved, !rules.depend_on_order());

    // Only now are the kinds known that manifests define.
    let kinds = store.kinds().with_metrics();
    let mut findings =
        script::check(sources, &scripts, &kinds, Some(&testing::SIGNATURES), built_ins == BuiltIns::Checked);
    findings.errors.extend(errors.into_iter().chain(testing::malformed(sources)));
    let mut findings = findings.in_order();
    if !needs_all && rules.reach_past_templates(&store) {
        scripts.append(&mut load_those(sources, |name| !is_needed(name)).0);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_ins_text_shows_whether_it_defines_a_kind_or_has_rules() {
        for script in load_those(&Sources::default(), |_| true).0 {
            let judges = script.controls.definition.is_some() || script.controls.rules.is_some();
            assert_eq!(judges_manifests(&script.unit.text), judges, "{}", script.name);
        }
    }
}
