//! A script that is ready to run as a controller or as a rule, and loading all of a folder's.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rhai::{Caches, Dynamic, GlobalRuntimeState};

use super::analysis::{self, Entry, Role};
use super::compile::{self, Compiler, Unit};
use super::controls::Controls;
use super::needs::{Act, Need};
use super::pass::{Controller, Names};
use super::requests::RequestControls;
use super::sources::{Origin, Sources, is_test_file};
use super::value::{ScriptResult, to_map};
use super::{engine, limits};
use crate::kinds::{Kind, Registry};
use crate::object::{Diagnostic, KindId, Object, Str};
use crate::store::Store;

pub struct Script {
    pub name: Str,
    pub controls: Controls,
    pub unit: Arc<Unit>,
    pub has_reconcile: bool,
    pub has_finalize: bool,
    /// How many parameters each takes, if it is there and the script has rules.
    pub mutate: Option<usize>,
    pub validate: Option<usize>,
    pub names: Names,
    /// Where its effects' relative paths start.
    project: PathBuf,
    needs: OnceLock<Vec<Need>>,
    /// Rhai's state from earlier passes, used again because it remembers which function each call meant.
    runtimes: Mutex<Vec<(GlobalRuntimeState, Caches)>>,
}

/// Each controller's name, with its script or the reason that it has none.
pub type Loaded = Vec<(Str, Result<Arc<Script>, Diagnostic>)>;

/// Compiles the controllers that pass `wanted`.
pub fn load(sources: &Sources, wanted: impl Fn(&str) -> bool) -> Loaded {
    std::sync::LazyLock::force(&engine::ENGINE);
    let may_be_used =
        |path: &str| !is_test_file(path) && (path.contains('/') || wanted(path.trim_end_matches(".rhai")));
    let mut compiler = Compiler::new(sources, may_be_used);
    let names = sources.controllers().into_iter().filter(|name| wanted(name));
    let mut loaded = Loaded::new();
    for name in names {
        let script = Script::compile(&mut compiler, sources, name).map(Arc::new);
        let own = script.as_ref().ok().cloned();
        loaded.push((name.into(), script));
        if let Some(alias) = sources.alias_of_shadowed(name).filter(|alias| wanted(alias))
            && let Ok(built_in) = Script::compile(&mut compiler, sources, &alias)
            && !own.is_some_and(|own| own.controls.shares_kind_with(&built_in.controls))
        {
            loaded.push((alias.into(), Ok(Arc::new(built_in))));
        }
    }
    loaded
}

/// How many parameters the rule function of this name takes.
fn rule_function(unit: &Unit, name: &str) -> Result<Option<usize>, Diagnostic> {
    let parameters = [2, 1].into_iter().find(|count| unit.has_function(name, *count));
    if parameters.is_none() && unit.ast().iter_functions().any(|function| function.name == name) {
        let message = format!("`{name}` must have one or two parameters and not be private");
        return Err(unit.at_function(name, message).hint(format!("write: fn {name}(object) {{ … }}")));
    }
    Ok(parameters)
}

/// Compiles every controller: those that load, and why the others don't.
pub fn load_all(sources: &Sources) -> (Vec<Arc<Script>>, Vec<Diagnostic>) {
    load_those(sources, |_| true)
}

pub fn load_those(sources: &Sources, wanted: impl Fn(&str) -> bool) -> (Vec<Arc<Script>>, Vec<Diagnostic>) {
    let (mut scripts, mut errors) = (Vec::new(), Vec::new());
    for (_, script) in load(sources, wanted) {
        script.map_or_else(|error| errors.push(error), |script| scripts.push(script));
    }
    (scripts, errors)
}

impl Script {
    fn compile(compiler: &mut Compiler, sources: &Sources, name: &str) -> Result<Self, Diagnostic> {
        let unit = compiler.compile(&sources.path_of(name))?;
        let fault = |message: &str, hint: &str| Diagnostic::new(&unit.label, message).hint(hint);
        // The name goes into finalizers and labels.
        let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > 63 || !name.chars().all(is_inner) || name.trim_matches(['-', '_', '.']) != name {
            return Err(fault(
                "this can't be a controller's name",
                "rename the file: up to 63 letters and digits, with - _ or . between",
            ));
        }
        let Some(declared) = unit.module.get_var("CONTROLS") else {
            let example =
                "add a line such as: const CONTROLS = #{ apiVersion: \"example.com/v1\", kind: \"Website\" };";
            return Err(
                fault("the script doesn't say what it controls", example).note("a shared module belongs in lib/")
            );
        };
        let controls = to_map(&declared).map_err(|_| "CONTROLS must be a map of plain values".into());
        let (has_reconcile, has_finalize) = (unit.has_function("reconcile", 1), unit.has_function("finalize", 1));
        let defines = |name: &str| unit.ast().iter_functions().any(|function| function.name == name);
        let is_only_rule = !defines("reconcile") && !defines("finalize") && (defines("validate") || defines("mutate"));
        let controls = controls.and_then(|map| Controls::parse(&map, !is_only_rule));
        let controls = controls.map_err(|message| unit.at_controls(message))?;
        if !has_reconcile && !is_only_rule {
            let hint = "add: fn reconcile(object) { … }, or for a rule: fn validate(object) { … }";
            return Err(fault("the script has no `reconcile` with one parameter", hint));
        }
        let (mutate, validate) = match controls.rules {
            Some(_) => (rule_function(&unit, "mutate")?, rule_function(&unit, "validate")?),
            None => (None, None),
        };
        if controls.rules.is_some() && mutate.or(validate).is_none() {
            return Err(unit.at_controls("`rules` has no effect without a `validate` or a `mutate`".into()));
        }
        if !has_finalize && unit.ast().iter_functions().any(|function| function.name == "finalize") {
            return Err(fault(
                "`finalize` must have one parameter and not be private",
                "write: fn finalize(object) { … }",
            ));
        }
        if controls.migrates && !unit.has_function("migrate", 1) {
            let message = "`migrate: true` needs a function `migrate` with one parameter";
            return Err(unit.at_controls(message.into()).hint("add: fn migrate(old) { … }"));
        }
        let former = controls.renamed_from.iter().filter(|former| *former != name);
        if let Some(taken) = former.clone().find(|former| sources.controllers().contains(&former.as_str())) {
            let message = format!("`renamed_from` names {taken}, which is still a script");
            return Err(unit.at_controls(message).hint("remove one or the other"));
        }
        let names = Names::new([name.into()].into_iter().chain(former.cloned()).collect());
        let of_built_in_kind = sources.project.clone().filter(|_| controls.api_version == "setpoint.local/v1");
        let folder = std::path::absolute(sources.folder()).unwrap_or_default();
        Ok(Self {
            name: name.into(),
            controls,
            unit,
            has_reconcile,
            has_finalize,
            mutate,
            validate,
            names,
            project: of_built_in_kind.unwrap_or_else(|| folder.parent().unwrap_or(&folder).into()),
            needs: OnceLock::new(),
            runtimes: Mutex::default(),
        })
    }

    pub fn at_controls(&self, message: String) -> Diagnostic {
        self.unit.at_controls(message)
    }

    /// Whether the object, which is of its kind, gets passes.
    pub fn is_for(&self, object: &Object) -> bool {
        let is_held = || self.names.all_finalizers().any(|name| object.has_finalizer(name));
        self.controls.selects(object) || (object.is_terminating() || self.lacks_labels(object)) && is_held()
    }

    /// An object that has lost them gets a last pass, which undoes the script's work.
    pub fn lacks_labels(&self, object: &Object) -> bool {
        !self.controls.labels.is_everything() && !self.controls.labels.matches(object.labels())
    }

    /// The version of a kind in which it gets its objects.
    pub fn version_of(&self, kinds: &Registry, kind: KindId) -> Option<Arc<Kind>> {
        kinds.find(&self.controls.api_version, kind.name()).or_else(|| kinds.by_id(kind))
    }

    /// The object that a request to this path is for, if it is one of this script's.
    pub fn addressee(&self, store: &Store, path: &str) -> Option<(&RequestControls, Object)> {
        let requests = self.controls.requests.as_ref()?;
        let ((namespace, name), kind) = (requests.target(path)?, store.kinds().by_id(self.controls.kind?)?);
        let object = store.find(kind.id, if kind.namespaced { namespace } else { "" }, name)?;
        (self.controls.selects(&object) && !object.is_terminating()).then_some((requests, object))
    }

    pub fn has_had_name(&self, name: &str) -> bool {
        self.names.writers.iter().any(|own| own == name)
    }

    /// Whether both were compiled from the same texts.
    pub fn is_same(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.unit.files(), other.unit.files());
        self.names == other.names && ours.iter().map(|file| &file.text).eq(theirs.iter().map(|file| &file.text))
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry { unit: &self.unit, controls: &self.controls }
    }

    /// Of its passes.
    pub fn needs(&self) -> &[Need] {
        let find = || if self.has_reconcile { self.find_needs(Role::Passes) } else { Vec::new() };
        self.needs.get_or_init(find)
    }

    pub fn rule_needs(&self) -> Vec<Need> {
        if self.controls.rules.is_some() { self.find_needs(Role::Rules) } else { Vec::new() }
    }

    /// Any thread may ask.
    fn find_needs(&self, role: Role) -> Vec<Need> {
        limits::with_large_stack(|| analysis::needs(self.entry(), role))
    }

    /// Whether it is made of built-in files alone.
    pub fn is_built_in(&self) -> bool {
        self.unit.files().iter().all(|file| file.origin == Origin::BuiltIn)
    }

    pub(super) fn call(&self, function: &str, object: Object) -> ScriptResult<Dynamic> {
        self.call_with(function, &mut [&mut Dynamic::from(object.0)])
    }

    pub(super) fn call_with(&self, function: &str, arguments: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
        let spare = self.runtimes.lock().pop();
        let (mut global, mut caches) = spare.unwrap_or_else(|| (self.unit.runtime(), Caches::new()));
        let result = compile::call(&mut global, &mut caches, function, arguments);
        self.runtimes.lock().push((global, caches));
        result
    }
}

impl Controller for Script {
    fn controls(&self) -> &Controls {
        &self.controls
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn is_built_in(&self) -> bool {
        self.is_built_in()
    }

    fn project(&self) -> &Path {
        &self.project
    }

    fn ensured_kinds(&self, kinds: &Registry) -> Vec<Option<KindId>> {
        let ensured = self.needs().iter().filter(|need| need.act == Act::Ensure);
        let kind_of = |need: &Need| match need.kind {
            Some(_) => need.resolve(kinds).map(|kind| Some(kind.id)),
            None => Some(None),
        };
        ensured.filter_map(kind_of).collect()
    }
}
