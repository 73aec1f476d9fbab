//! Notices slips that don't stop a script: a read of a field that the kind lacks, and a `()` put into a text.
//!
//! A stored map doesn't know its schema. So in a test, each object that a script gets is first walked with its kind's,
//! and its maps are remembered by their addresses.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rhai::{FuncRegistration, ImmutableString, Module, NativeCallContext};

use super::layers;
use crate::kinds::{Form, Kind, Registry, Schema};
use crate::object::{Diagnostic, Findings, Map, Str, Value, nearest};

/// A loop can make the same slip a million times, and each is told once.
const MOST_SLIPS: usize = 100;
const MOST_LOGGED: usize = 1000;

#[derive(Default)]
struct Observer {
    /// By address. The map is kept so that no other takes its place.
    maps: HashMap<usize, (Map, Described)>,
    /// Each map with each schema that it has been walked with.
    walked: HashSet<(usize, usize)>,
    findings: Findings,
    /// For each error, the field that it is about.
    fields: Vec<Str>,
}

#[derive(Clone)]
enum Described {
    /// By its kind, its path and its schema.
    Closed(Str, String, Schema),
    /// It may have any key. Equal maps are stored once, so this wins over another place's schema.
    Open,
}

#[derive(PartialEq)]
struct Slip {
    file: String,
    line: usize,
    column: usize,
    message: String,
    hint: Option<String>,
    /// `None` unless it is a read.
    field: Option<Str>,
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static OBSERVER: RefCell<Observer> = RefCell::default();
    /// Since the last `report`.
    static SLIPS: RefCell<Vec<Slip>> = const { RefCell::new(Vec::new()) };
}

/// Gives what scripts did wrong on this thread during `work`. A field that any kind has may be meant for that kind, and
/// is let pass.
pub fn observing<T>(kinds: &Registry, work: impl FnOnce() -> T) -> (T, Findings) {
    IS_ON.set(true);
    let result = work();
    IS_ON.set(false);
    SLIPS.take();
    let Observer { mut findings, fields, .. } = OBSERVER.take();
    let mut fields = fields.iter();
    findings.errors.retain(|_| fields.next().is_some_and(|field| !kinds.has_field_named(field)));
    (result, findings.in_order())
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.get()
}

/// For an object that a script is about to get.
pub fn show(kind: &Kind, object: &Map) {
    OBSERVER.with_borrow_mut(|observer| observer.walk(&kind.name, "", Some(kind.schema()), &object.clone().into()));
}

impl Observer {
    fn walk(&mut self, kind: &Str, path: &str, schema: Option<&Schema>, value: &Value) {
        for item in value.items() {
            self.walk(kind, &format!("{path}[]"), schema.and_then(Schema::items), item);
        }
        // Every empty map may have the same address.
        let Some(map) = value.as_map().filter(|map| !map.is_empty()) else { return };
        let closed = schema.filter(|schema| matches!(&schema.form, Form::Record(record) if !record.keeps_unknown()));
        if !self.walked.insert((address(map), closed.map_or(0, |schema| schema.declared().as_ptr().addr()))) {
            return;
        }
        let described = closed.map_or(Described::Open, |it| Described::Closed(kind.clone(), path.into(), it.clone()));
        let known = self.maps.entry(address(map)).or_insert_with(|| (map.clone(), described));
        if closed.is_none() {
            known.1 = Described::Open;
        }
        for (key, inner) in map.iter().filter(|(_, inner)| matches!(inner, Value::Map(_) | Value::List(_))) {
            self.walk(kind, &join(path, key), schema.and_then(|schema| schema.field(key)), inner);
        }
    }
}

fn address(map: &Map) -> usize {
    map.entries().as_ptr().addr()
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// A script has read `key`, which `map` lacks.
pub fn missed(map: &Map, key: &str, call: &NativeCallContext) {
    let described = OBSERVER.with_borrow(|observer| observer.maps.get(&address(map)).map(|(_, it)| it.clone()));
    if let Some(Described::Closed(kind, path, schema)) = described
        && schema.field(key).is_none()
    {
        let meant = nearest(key, schema.declared().iter().map(|field| field.name.as_str()));
        let hint = meant.map(|meant| format!("did you mean `{meant}`?"));
        note(call, format!("{kind} has no field `{}`", join(&path, key)), hint, Some(key.into()));
    }
}

fn note(call: &NativeCallContext, message: String, hint: Option<String>, field: Option<Str>) {
    let Some(line) = call.call_position().line() else { return };
    let (file, line) = layers::place(call.call_source().unwrap_or_default(), line);
    let slip =
        Slip { file: file.into(), line, column: call.call_position().position().unwrap_or(1), message, hint, field };
    SLIPS.with_borrow_mut(|slips| slips.extend((slips.len() < MOST_SLIPS && !slips.contains(&slip)).then_some(slip)));
}

/// A file that has been called into.
pub struct Source<'a> {
    pub label: &'a str,
    pub text: &'a str,
    pub is_built_in: bool,
    pub is_test: bool,
}

pub fn has_news() -> bool {
    SLIPS.with_borrow(|slips| !slips.is_empty())
}

/// The slips in these files go to the test that is running, or else once to the log.
pub fn report(files: &[Source]) {
    let file_of = |slip: &Slip| files.iter().find(|file| file.label == slip.file);
    // A test's own slips wait while the passes that it runs are reported.
    let own: Vec<Slip> =
        SLIPS.with_borrow_mut(|slips| slips.extract_if(.., |it| !is_on() || file_of(it).is_some()).collect());
    for slip in own {
        let Some(file) = file_of(&slip).filter(|file| !file.is_built_in) else { continue };
        let found = Diagnostic::new(file.label, slip.message).at(slip.line, slip.column, Some(file.text));
        let found = Diagnostic { hint: slip.hint, ..found };
        match slip.field {
            None if is_choice(&found) => {}
            _ if !is_on() => log_once(&found),
            // A test may look for what should not be there.
            Some(_) if file.is_test && found.hint.is_none() => {}
            field => OBSERVER.with_borrow_mut(|observer| observer.keep(found, field.filter(|_| !file.is_test))),
        }
    }
}

impl Observer {
    fn keep(&mut self, found: Diagnostic, field: Option<Str>) {
        let list = if field.is_some() { &mut self.findings.errors } else { &mut self.findings.warnings };
        if !list.contains(&found) && list.len() < MOST_SLIPS {
            list.push(found);
            self.fields.extend(field);
        }
    }
}

/// In `${if many { "s" }}`, the `()` is meant.
fn is_choice(found: &Diagnostic) -> bool {
    let rest = found.place.iter().flat_map(|at| at.text.iter().flat_map(|line| line.chars().skip(at.column - 1)));
    let rest: String = rest.collect();
    ["if ", "switch "].iter().any(|word| rest.trim_start_matches(['$', '{', ' ']).starts_with(word))
}

fn log_once(found: &Diagnostic) {
    static LOGGED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let mut logged = LOGGED.lock();
    if logged.len() < MOST_LOGGED && logged.insert(found.render()) {
        tracing::warn!("{found}");
    }
}

/// Rhai's own ways of making a text of `()`, each with a warning.
pub fn functions() -> Module {
    fn warn(call: &NativeCallContext) {
        let hint = "a missing field reads as (); give a default with `??`";
        note(call, "() is put into a text, where it shows as nothing".into(), Some(hint.into()), None);
    }
    let mut module = Module::new();
    let pure = |name| FuncRegistration::new(name).with_purity(true).with_volatility(true);
    let unchanged = |call: &NativeCallContext, text: ImmutableString| {
        warn(call);
        text
    };
    pure("to_string").set_into_module(&mut module, move |call: NativeCallContext, _: ()| unchanged(&call, "".into()));
    pure("+").set_into_module(&mut module, move |call: NativeCallContext, text: ImmutableString, _: ()| {
        unchanged(&call, text)
    });
    pure("+").set_into_module(&mut module, move |call: NativeCallContext, _: (), text: ImmutableString| {
        unchanged(&call, text)
    });
    pure("+=").set_into_module(&mut module, |call: NativeCallContext, _: &mut ImmutableString, _: ()| warn(&call));
    module
}
