//! One pass, or one expression, on a copy of the state, with an account of all that it does.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use rhai::Caches;
use serde::Serialize;

use super::history::edits;
use super::plan::intent;
use crate::folder;
use crate::object::{Clock, Diagnostic, KindId, Map, Object, ObjectKey, Value, time};
use crate::rules::Rules;
use crate::script::compile::{self, Compiler};
use crate::script::limits::Halt;
use crate::script::pass::{Interceptor, Pass, PassOutcome};
use crate::script::value::{ScriptResult, to_value};
use crate::script::{self, Effect, Effects, Line, Permit, Script, ScriptSet, Sources, observer, run_pass};
use crate::store::disk::Snapshot;
use crate::store::{Environment, Feed, Outcome, Query, Refusal, Store, Write, Written};

/// Later steps are only counted.
const MOST_STEPS: usize = 1000;
const EXPRESSION: &str = "expression";

#[derive(Serialize)]
pub struct Step {
    /// `read`, `create`, `change`, `delete`, `keep`, `refused`, `event`, `effect` or `print`.
    pub action: &'static str,
    pub what: String,
    /// The fields that a write sets, or why it is refused.
    pub details: Vec<String>,
    /// Of the script, for a write.
    pub line: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub steps: Vec<Step>,
    pub more_steps: usize,
    /// When the pass asks to run again.
    pub timer: Option<String>,
    pub warnings: Vec<Diagnostic>,
    pub error: Option<Diagnostic>,
}

/// A state under the scripts as they are on disk.
pub struct Workbench {
    state: Snapshot,
    pub store: Store,
    pub scripts: ScriptSet,
    sources: Sources,
}

fn copy_of(state: Snapshot) -> Store {
    Store::from_snapshot(state, Environment { clock: Clock::starting_at(Timestamp::now()), seed: None })
}

impl Workbench {
    /// A project that has not run yet has no state, and gets the objects of its manifests.
    pub fn new(state: Option<Snapshot>, manifests: &Path, sources: &Sources) -> Self {
        let (is_new, store) = (state.is_none(), copy_of(state.unwrap_or_default()));
        let scripts = ScriptSet::default().updated(&store, sources, |_| true);
        if is_new {
            Rules::enforce(&store, &scripts.scripts(), |_| {});
            folder::apply_folder(&store, manifests);
        }
        Self { state: store.snapshot(), store, scripts, sources: sources.clone() }
    }

    /// On a copy of its own.
    fn begin(&self, writer: &str) -> (Rc<Recorder>, Box<Pass>) {
        let store = copy_of(self.state.clone());
        Rules::enforce(&store, &self.scripts.scripts(), |_| {});
        let folder = std::path::absolute(self.sources.folder()).unwrap_or_default();
        let recorder = Rc::new(Recorder {
            events: store.future_changes(|change| change.key.kind == KindId::EVENT),
            project: folder.parent().unwrap_or(&folder).into(),
            account: RefCell::default(),
        });
        let mut pass = Pass::new(&store, writer.into());
        pass.interceptor = Some(recorder.clone());
        (recorder, pass)
    }

    pub fn pass(&self, script: &Arc<Script>, key: &ObjectKey, object: &Object) -> Account {
        let (recorder, pass) = self.begin(&script.name);
        let kinds = self.store.kinds();
        let Some(kind) = script.version_of(kinds, key.kind) else { return Account::default() };
        let ((pass, outcome), observed) =
            observer::observing(kinds, || run_pass(pass, script, kind, key, object.clone()));
        Account {
            timer: pass.wake.map(|at| time::format(at).to_string()),
            warnings: [observed.errors, observed.warnings].concat(),
            error: if let PassOutcome::Failed(error) = outcome { Some(error.diagnostic) } else { None },
            ..recorder.finish()
        }
    }

    /// `code` is the body of a function, which may start with `import`s.
    pub fn evaluate(&self, code: &str, namespace: &str) -> (Option<Value>, Account) {
        let mut body = code;
        while let Some((_, rest)) = body.split_once(';').filter(|_| body.trim_start().starts_with("import ")) {
            body = rest;
        }
        // The body keeps its columns, on the lines after those of the imports.
        let imports = &code[..code.len() - body.len()];
        let indent = " ".repeat(imports.rsplit('\n').next().unwrap_or_default().chars().count());
        let text = format!("{imports}fn {EXPRESSION}() {{\n{indent}{body}\n}}");
        let path = format!("<{EXPRESSION}>");
        let sources = self.sources.with_unsaved([(path.clone(), text)]);
        let label = sources.label(&path);
        let as_typed = |found: Diagnostic| match &found.place {
            Some(place) if found.file == label => {
                let line = place.line.saturating_sub(1).clamp(1, code.lines().count().max(1));
                Diagnostic { file: EXPRESSION.into(), ..found.clone() }.at(line, place.column, Some(code))
            }
            _ => Diagnostic { notes: found.notes.iter().filter(|it| !it.contains(&label)).cloned().collect(), ..found },
        };
        let unit = match Compiler::new(&sources, |it| it == path).compile(&path) {
            Ok(unit) => unit,
            Err(error) => return (None, Account { error: Some(as_typed(error)), ..Account::default() }),
        };
        let (recorder, mut pass) = self.begin("eval");
        pass.namespace = namespace.into();
        let (result, observed) = observer::observing(self.store.kinds(), || {
            let call = || to_value(&compile::call(&mut unit.runtime(), &mut Caches::new(), EXPRESSION, &mut [])?);
            let (_, result, halt) = pass.enter(call);
            unit.report_slips();
            unit.failure(EXPRESSION, result, halt)
        });
        let warnings = observed.errors.into_iter().chain(observed.warnings).map(as_typed).collect();
        let error = result.as_ref().err().map(|error| as_typed(error.diagnostic.clone()));
        (result.ok(), Account { warnings, error, ..recorder.finish() })
    }
}

struct Recorder {
    /// Events go to the store by a way of their own.
    events: Feed,
    project: PathBuf,
    account: RefCell<Account>,
}

impl Recorder {
    fn add(&self, action: &'static str, what: String, details: Vec<String>, line: Option<&Line>) {
        self.add_events();
        self.push(Step { action, what, details, line: line.map(ToString::to_string) });
    }

    fn add_events(&self) {
        for event in self.events.drain().iter().filter_map(|change| change.new.as_ref()) {
            let what = format!("{} {}: {}", event["type"].str(), event["reason"].str(), event["message"].str());
            self.push(Step { action: "event", what, details: Vec::new(), line: None });
        }
    }

    fn push(&self, step: Step) {
        let mut account = self.account.borrow_mut();
        if account.steps.len() < MOST_STEPS { account.steps.push(step) } else { account.more_steps += 1 }
    }

    fn finish(&self) -> Account {
        self.add_events();
        self.account.take()
    }
}

impl Interceptor for Recorder {
    /// So that counts are told too.
    fn is_current(&self) -> bool {
        false
    }

    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        store.list(query)
    }

    fn has_read(&self, query: &Query, found: usize) {
        let found = match (&query.name, found) {
            (Some(_), 0) => "not found".into(),
            (Some(_), _) => "found".into(),
            (None, count) => format!("{count} found"),
        };
        self.add("read", format!("{query}: {found}"), Vec::new(), None);
    }

    fn write(&self, store: &Store, write: Write, line: Option<&Line>) -> Result<Result<Written, Refusal>, Halt> {
        let (key, before) = (write.key.clone(), store.get(&write.key));
        let outcome = store.write(write);
        let Written { object, outcome: how, .. } = match &outcome {
            Ok(written) => written,
            Err(refusal) => {
                self.add("refused", key.to_string(), vec![refusal.to_string()], line);
                return Ok(outcome);
            }
        };
        let key = object.key(key.kind);
        let (action, details) = match (how, before, store.get(&key)) {
            (Outcome::Unchanged, ..) => ("keep", Vec::new()),
            (_, None, Some(after)) => ("create", edits(key.kind, &Object::default(), &as_given(&after))),
            (_, Some(before), Some(after)) if before.is_terminating() || !after.is_terminating() => {
                ("change", edits(key.kind, &before, &after))
            }
            _ => ("delete", Vec::new()),
        };
        self.add(action, key.to_string(), details, line);
        Ok(outcome)
    }

    fn perform(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value> {
        let of_expression = Permit {
            reader: (EXPRESSION.into(), ObjectKey::new(KindId::NAMESPACE, "", "default")),
            project: self.project.clone(),
            effects: Effects { folders: vec![PathBuf::new(), "/".into()], ..Effects::default() },
        };
        let (reply, note) = match effect {
            _ if effect.only_reads_files() => (script::perform(effect, permit.unwrap_or(&of_expression), None)?, ""),
            Effect::Http(_) => (
                value!({ "status": 200, "headers": Map::new(), "all_headers": Map::new(), "body": "" }),
                " (not done; it gets an empty 200)",
            ),
            Effect::Run { .. } => {
                (value!({ "code": 0, "stdout": "", "stderr": "" }), " (not done; it gets code 0 and no output)")
            }
            Effect::Follow { .. } => {
                (value!({ "lines": [], "dropped": 0, "running": true }), " (not done; it gets no lines)")
            }
            _ => (Value::Null, " (not done)"),
        };
        self.add("effect", format!("{effect}{note}"), Vec::new(), None);
        Ok(reply)
    }

    fn print(&self, text: &str) {
        self.add("print", text.into(), Vec::new(), None);
    }
}

/// Without what its key says, and what the store adds.
fn as_given(object: &Object) -> Object {
    let mut given = intent(object);
    given.retain(|key, _| key != "apiVersion" && key != "kind");
    given.metadata_mut().retain(|key, _| ["labels", "annotations", "finalizers"].contains(&key));
    given.retain(|_, value| !value.is_empty());
    given
}
