//! The functions that only tests have. Their doc comments are the function reference.

use std::rc::Rc;

use rhai::plugin::*;
use rhai::{Array, FnPtr};

use super::invariants::Invariant;
use super::run::TestRun;
use crate::folder;
use crate::object::{Diagnostic, Filter, KindId, Object, ObjectKey, Value, nearest, yaml};
use crate::sandbox::injector::REFUSED;
use crate::script::value::{ScriptResult, from_object, to_duration, to_map, to_value};
use crate::store::Query;

const LONGEST_SHOWN: usize = 2000;

impl TestRun {
    pub(super) fn at(&self, call: &NativeCallContext, message: impl Into<String>) -> Diagnostic {
        self.unit.at(call.call_source(), call.call_position(), message)
    }

    fn apply(&self, name: &str, text: &str) -> ScriptResult<Dynamic> {
        folder::apply_text(&self.store, name, text).map_err(|errors| refusal(&errors))?;
        let stored = |given: &Value| {
            let kind = self.store.kinds().find(given["apiVersion"].str(), given["kind"].str())?;
            let namespace = given["metadata"]["namespace"].as_str().unwrap_or("default");
            let key =
                ObjectKey::new(kind.id, if kind.namespaced { namespace } else { "" }, given["metadata"]["name"].text());
            Some(from_object(kind.present(self.store.get(&key)?)))
        };
        Ok(yaml::read_all(text).unwrap_or_default().iter().rev().find_map(stored).unwrap_or_default())
    }
}

impl TestRun {
    fn put_old(&self, given: &Value) -> ScriptResult<Object> {
        let mut object = Object(given.as_map().cloned().unwrap_or_default());
        let id = KindId::new(given["apiVersion"].str().split_once('/').unwrap_or_default().0, given["kind"].str());
        let kind = self.store.kinds().by_id(id).filter(|kind| kind.is_custom && !object.name().is_empty());
        let kind = kind.ok_or("`apply_old` takes a named object of a kind that a script or a manifest has defined")?;
        let namespace = Some(object.namespace()).filter(|given| !given.is_empty()).unwrap_or("default").to_owned();
        object.metadata_mut().set_or_remove("namespace", kind.namespaced.then_some(namespace));
        let key = object.key(id);
        Ok(self.store.put_unchecked(id, object).ok_or_else(|| format!("{key} exists already"))?)
    }
}

fn refusal(errors: &[Diagnostic]) -> Box<EvalAltResult> {
    let message = errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    EvalAltResult::ErrorRuntime(
        Dynamic::from(map! { "code": 422, "message": message, "reason": "Invalid" }),
        Position::NONE,
    )
    .into()
}

/// As a script would write it.
pub(super) fn shown(value: &Value) -> String {
    let mut text = if value.is_null() { "()".into() } else { value.to_string() };
    text.truncate(text.floor_char_boundary(LONGEST_SHOWN));
    text
}

/// Equal as `==` has it, for which 1 is 1.0.
fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Int(_), Value::Float(_)) | (Value::Float(_), Value::Int(_)) => a.as_float() == b.as_float(),
        (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_equal(a, b)),
        (Value::Map(a), Value::Map(b)) => {
            a.keys().chain(b.keys()).all(|key| is_equal(&a[key.as_str()], &b[key.as_str()]))
        }
        _ => a == b,
    }
}

#[export_module]
pub mod functions {
    /// Applies a map, or YAML text with any number of documents, as a manifest is applied. Returns the last object as
    /// stored. No controller runs until `settle` or `advance`.
    #[rhai_fn(return_raw, volatile)]
    pub fn apply(manifest: Dynamic) -> ScriptResult<Dynamic> {
        match to_value(&manifest)? {
            Value::Str(text) => TestRun::current()?.apply("applied.yaml", &text),
            _ => TestRun::current()?.apply("applied.yaml", &Value::from(to_map(&manifest)?).to_string()),
        }
    }

    /// As `apply`, for a file or a whole folder of manifests. The path starts beside the controllers folder, as in
    /// `"manifests/web.yaml"`, or in the test's package if the file is there.
    #[rhai_fn(return_raw, volatile)]
    pub fn apply_file(path: &str) -> ScriptResult<Dynamic> {
        let run = TestRun::current()?;
        let in_package = run.package.as_ref().map(|package| package.join(path)).filter(|path| path.exists());
        let path = in_package.unwrap_or_else(|| run.project.join(path));
        if path.is_dir() {
            let (_, report) = folder::apply_folder(&run.store, &path);
            let waits = report
                .waiting
                .iter()
                .map(|wait| Diagnostic::new(&wait.file, format!("{}: {}", wait.object, wait.reason)));
            let errors: Vec<_> = report.errors.iter().cloned().chain(waits).collect();
            return if errors.is_empty() { Ok(Dynamic::UNIT) } else { Err(refusal(&errors)) };
        }
        let text = std::fs::read_to_string(&path).map_err(|error| format!("can't read {}: {error}", path.display()))?;
        run.apply(&path.file_name().unwrap_or_default().to_string_lossy(), &text)
    }

    /// Runs the controllers, the scheduler and the simulated Nodes until none has anything to do. The clock stands still.
    #[rhai_fn(return_raw, volatile)]
    pub fn settle(call: NativeCallContext) -> ScriptResult<()> {
        advance(call, Dynamic::ZERO)
    }

    /// Moves the clock on by seconds, or by a time such as `"5m"`, and settles at each timer on the way. Every test
    /// starts at 2030-01-01T00:00:00Z.
    #[rhai_fn(return_raw, volatile)]
    pub fn advance(call: NativeCallContext, duration: Dynamic) -> ScriptResult<()> {
        let (run, duration) = (TestRun::current()?, to_duration(&duration)?);
        let end = run.store.now().checked_add(duration).ok().filter(|_| !duration.is_negative());
        run.run_until(end.ok_or("the clock can only go forward, and not past the year 9999")?, |message| {
            run.at(&call, message)
        })
    }

    /// Moves the clock forward or back at a stroke, as when the machine sleeps or its time is set, and then settles.
    #[rhai_fn(return_raw, volatile)]
    pub fn jump_clock(call: NativeCallContext, duration: Dynamic) -> ScriptResult<()> {
        let store = &TestRun::current()?.store;
        store.clock().set(store.now().checked_add(to_duration(&duration)?).map_err(|error| error.to_string())?);
        settle(call)
    }

    /// Fails the test unless `ok` is true.
    #[rhai_fn(return_raw, volatile, name = "assert")]
    pub fn assert_with(call: NativeCallContext, ok: Dynamic, message: &str) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let error =
            || run.at(&call, format!("assertion failed{}{message}", if message.is_empty() { "" } else { ": " }));
        match ok.as_bool() {
            Ok(true) => Ok(()),
            Ok(false) => run.fail(error()),
            Err(_) => run.fail(error().hint(format!("it needs true or false, but got {}", shown(&to_value(&ok)?)))),
        }
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn assert(call: NativeCallContext, ok: Dynamic) -> ScriptResult<()> {
        assert_with(call, ok, "")
    }

    /// Fails the test, and shows both values, unless they are equal.
    #[rhai_fn(return_raw, volatile)]
    pub fn assert_eq(call: NativeCallContext, actual: Dynamic, expected: Dynamic) -> ScriptResult<()> {
        let (run, actual, expected) = (TestRun::current()?, to_value(&actual)?, to_value(&expected)?);
        if is_equal(&actual, &expected) {
            return Ok(());
        }
        run.fail(run.at(&call, format!("expected {}, but got {}", shown(&expected), shown(&actual))))
    }

    /// From now on, `holds` must give true after every single write, whoever makes it.
    ///
    /// ```rhai
    /// invariant("never more than three Pods", || count("Pod") <= 3);
    /// ```
    #[rhai_fn(return_raw, volatile)]
    pub fn invariant(call: NativeCallContext, name: &str, holds: FnPtr) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let breach = run.at(&call, format!("the invariant {name:?} is broken"));
        run.invariants.borrow_mut().push(Rc::new(Invariant::new(holds, breach, run.store.version())));
        Ok(())
    }

    /// The Events about an object, from the oldest to the last recorded.
    #[rhai_fn(return_raw, volatile)]
    pub fn events(object: Dynamic) -> ScriptResult<Array> {
        let about = map! { "involvedObject.uid": &to_map(&object)?["metadata"]["uid"] };
        let fields = Filter::from_map(&about).map_err(|error| error.to_string())?;
        let mut events = TestRun::current()?.store.list(&Query::all(KindId::EVENT).filtered(fields));
        events.retain(|event| !event["message"].str().contains(REFUSED));
        events.sort_by_key(Object::version);
        Ok(events.into_iter().map(from_object).collect())
    }

    /// A line of text for each object whose last pass threw, or that no longer fits its schema. Neither fails a test. An
    /// unknown kind or a mistyped write does, unless the test has seen it here.
    #[rhai_fn(return_raw, volatile)]
    pub fn errors() -> ScriptResult<Array> {
        let run = TestRun::current()?;
        let errors = run.errors();
        run.seen.borrow_mut().extend(errors.iter().cloned());
        Ok(errors.into_iter().map(Dynamic::from).collect())
    }

    /// Stores a new object just as it is given, as if that had been done under an older schema or version of its kind.
    /// Returns it as stored.
    ///
    /// ```rhai
    /// apply_old(#{ apiVersion: "example.com/v1", kind: "Site", metadata: #{ name: "a" }, spec: #{ prefix: "cart" } });
    /// ```
    #[rhai_fn(return_raw, volatile)]
    pub fn apply_old(manifest: Dynamic) -> ScriptResult<Dynamic> {
        let all = match to_value(&manifest)? {
            Value::Str(text) => yaml::read_all(&text).map_err(|error| error.fault.to_string())?,
            _ => vec![to_map(&manifest)?.into()],
        };
        let run = TestRun::current()?;
        all.iter().try_fold(Dynamic::UNIT, |_, given| run.put_old(given).map(from_object))
    }

    /// Stops a controller or a rule, the `"scheduler"` or the `"simulator"` for the rest of the test, which can then play its part.
    #[rhai_fn(return_raw, volatile)]
    pub fn disable(name: &str) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let mut sandbox = run.sandbox()?;
        if !sandbox.names().any(|known| known == name) {
            let hint = nearest(name, sandbox.names()).map(|meant| format!("; did you mean {meant:?}?"));
            return Err(format!("no controller {name:?} is running{}", hint.unwrap_or_default()).into());
        }
        sandbox.disable(name);
        run.rules.set_scripts(&run.store, &sandbox.scripts);
        Ok(())
    }

    /// Restarts every controller, as a crash would: objects stay, and timers and remembered values go.
    #[rhai_fn(return_raw, volatile)]
    pub fn restart() -> ScriptResult<()> {
        let run = TestRun::current()?;
        run.sandbox()?.restart();
        run.injector.history.borrow_mut().remark("the test restarted the controllers".into());
        Ok(())
    }

    /// Under `--faults` a test must end with as many objects of each kind as it does without. This exempts one kind.
    #[rhai_fn(return_raw, volatile)]
    pub fn may_vary(kind: &str) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let kind = run.store.kinds().named(kind).ok_or_else(|| format!("there is no kind {kind:?}"))?;
        run.may_vary.borrow_mut().push(kind.id);
        Ok(())
    }
}
