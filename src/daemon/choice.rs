//! Which controllers a process runs.

use crate::object::nearest;
use crate::rules::POLICIES;
use crate::script::{Origin, SHADOWED, Sources};

/// Not a script, but turned on and off like one.
pub const SCHEDULER: &str = "scheduler";
const ALL: &str = "all";
/// A real API server does their work itself.
const LEFT_TO_THE_SERVER: [&str; 5] =
    ["customresourcedefinition", "event-expiry", "limitrange", "pod-security", "statefulset-name"];

/// They are no part of what Kubernetes' own controllers do.
const OF_ONE_MACHINE: [&str; 3] = ["alert", "file", "webhookrequest"];

#[derive(Clone, Default, Debug)]
pub struct Choice {
    /// On a cluster, the built-ins to run beside the user's scripts. `None` on one machine, where all of them run.
    pub enabled: Option<Vec<String>>,
    pub disabled: Vec<String>,
}

impl Choice {
    pub fn includes(&self, sources: &Sources, name: &str) -> bool {
        match sources.origin(&sources.path_of(name)) {
            Origin::BuiltIn => self.includes_built_in(name.trim_end_matches(SHADOWED)),
            _ => !self.disabled.iter().any(|off| off == name),
        }
    }

    pub fn includes_built_in(&self, name: &str) -> bool {
        let names_it = |given: &String| {
            given == name || (given == ALL && !LEFT_TO_THE_SERVER.contains(&name) && !OF_ONE_MACHINE.contains(&name))
        };
        self.enabled.as_ref().is_none_or(|on| on.iter().any(names_it)) && !self.disabled.iter().any(|off| off == name)
    }

    /// A complaint about each of these names that is no controller's.
    fn strangers<'a>(sources: &Sources, names: impl IntoIterator<Item = &'a String>, verb: &str) -> Vec<String> {
        let known: Vec<&str> = sources.controllers().into_iter().chain([SCHEDULER, POLICIES]).collect();
        let complain = |name: &String| {
            let hint = nearest(name, known.iter().copied())
                .map_or("`setpoint controllers list` names them".into(), |it| format!("did you mean {it}?"));
            format!("there is no controller {name} to {verb}; {hint}")
        };
        names.into_iter().filter(|name| !known.contains(&name.as_str())).map(complain).collect()
    }

    /// Fails if a controller that is asked for doesn't exist.
    pub fn check(&self, sources: &Sources) -> Result<(), String> {
        let named = self.enabled.iter().flatten().filter(|name| *name != ALL);
        Self::strangers(sources, named, "enable").into_iter().next().map_or(Ok(()), Err)
    }

    /// What the user may not have meant.
    pub fn remarks(&self, sources: &Sources) -> Vec<String> {
        let mut remarks = Self::strangers(sources, &self.disabled, "disable");
        let chosen: Vec<&str> = sources.controllers().into_iter().filter(|name| self.includes(sources, name)).collect();
        if self.enabled.is_some() && chosen.is_empty() && !self.includes_built_in(SCHEDULER) {
            let folder = sources.folder().display();
            remarks.push(format!("there is no script in {folder}, and --enable names no built-in controller"));
        }
        // Kubernetes has no controller for Apps or Stacks.
        for name in chosen.into_iter().filter(|name| {
            !["app", "stack"].contains(name) && !OF_ONE_MACHINE.contains(name) && !self.includes_built_in(name)
        }) {
            if matches!(sources.origin(&sources.path_of(name)), Origin::Replacement | Origin::Extension) {
                remarks.push(format!(
                    "{name}.rhai will work against the cluster's own controller unless that is off; see --disable"
                ));
            }
        }
        remarks
    }
}
