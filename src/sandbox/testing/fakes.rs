//! The outside world of a test: closures answer for servers and programs, and files are kept in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use rhai::FnPtr;

use super::run::{TestRun, WithoutFaults};
use crate::object::{Diagnostic, Map, Str, Value, json};
use crate::script::value::{ScriptResult, to_dynamic, to_value};
use crate::script::{Effect, ErrorClass};

#[derive(Default)]
pub struct Fakes {
    pub http: RefCell<Option<FnPtr>>,
    pub run: RefCell<Option<FnPtr>>,
    files: RefCell<BTreeMap<PathBuf, Str>>,
}

impl TestRun {
    pub fn fake(&self, effect: &Effect) -> ScriptResult<Value> {
        let files = &self.fakes.files;
        if !matches!(effect, Effect::ReadFile(_) | Effect::ListFiles(_)) {
            self.invariants.borrow().iter().for_each(|invariant| invariant.mark_stale());
            self.injector.history.borrow_mut().remark(format!("effect: {effect}"));
        }
        Ok(match effect {
            Effect::Http { method, url, headers, body, .. } => {
                let parsed = json::parse(body.as_bytes()).unwrap_or_default();
                let request =
                    value!({ "body": body, "headers": headers.clone(), "json": parsed, "method": method, "url": url });
                let mut reply =
                    self.ask(&self.fakes.http, "fake_http(|request| #{ status: 200 })", effect, &[request])?;
                let body = if reply["json"].is_null() { String::new() } else { reply["json"].to_string() };
                reply.set_default("status", 200);
                reply.set_default("headers", Map::new());
                reply.set_default("body", body);
                reply.into()
            }
            Effect::Run { program, args, .. } => {
                let args = [program.into(), args.iter().map(Value::from).collect()];
                let mut result = self.ask(&self.fakes.run, "fake_run(|program, args| #{ code: 0 })", effect, &args)?;
                result.set_default("code", 0);
                ["stdout", "stderr"].into_iter().for_each(|stream| result.set_default(stream, ""));
                result.into()
            }
            Effect::ReadFile(path) => files.borrow().get(path).map(Value::from).unwrap_or_default(),
            Effect::WriteFile(path, text) => {
                files.borrow_mut().insert(path.clone(), text.clone());
                Value::Null
            }
            Effect::RemoveFile(path) => {
                files.borrow_mut().remove(path);
                Value::Null
            }
            Effect::ListFiles(folder) => {
                let name = |path: &PathBuf| Some(path.strip_prefix(folder).ok()?.iter().next()?.to_str()?.to_owned());
                let names: BTreeSet<String> = files.borrow().keys().filter_map(name).collect();
                names.into_iter().map(Value::from).collect()
            }
        })
    }

    /// What a fake throws, the controller meets as the effect's failure.
    fn ask(&self, fake: &RefCell<Option<FnPtr>>, example: &str, effect: &Effect, args: &[Value]) -> ScriptResult<Map> {
        let fault =
            |message: String| self.fail(Diagnostic::new(&self.unit.label, message).hint(format!("as in: {example}")));
        let Some(fake) = fake.borrow().clone() else {
            return fault(format!("a controller tried to {effect}, which the test must fake first"));
        };
        match self.call(Rc::new(WithoutFaults(self.injector.clone())), &fake, args.iter().map(to_dynamic).collect()) {
            Ok(answer) => match to_value(&answer) {
                Ok(Value::Map(answer)) => Ok(answer),
                _ => fault(format!("the fake gave no map when a controller tried to {effect}")),
            },
            Err(error) if error.class == ErrorClass::Thrown => Err(error.diagnostic.message.into()),
            Err(error) => self.fail(error.diagnostic),
        }
    }
}
