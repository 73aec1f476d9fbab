//! The outside world of a test: closures answer for servers and programs, and the test plays senders and writes files.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use rhai::FnPtr;
use rhai::plugin::*;

use super::fake_files::FakeFiles;
use super::run::{TestRun, WithoutFaults};
use crate::object::{Diagnostic, Map, Str, Value, json};
use crate::sandbox::injector::News;
use crate::script::requests::{LARGEST_BODY, Request};
use crate::script::value::{ScriptResult, to_dynamic, to_value};
use crate::script::{self, Effect, ErrorClass, Permit, options};
use crate::sensors::Topic;

#[derive(Default)]
pub struct Fakes {
    http: RefCell<Option<FnPtr>>,
    /// With how many parameters it takes.
    run: RefCell<Option<(FnPtr, usize)>>,
    files: RefCell<FakeFiles>,
    /// By program, all the lines that the test has had it write.
    output: RefCell<HashMap<Str, Vec<Value>>>,
    /// For each follower, the first of those that it has not dealt with.
    positions: RefCell<HashMap<Topic, usize>>,
}

impl TestRun {
    pub fn fake(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value> {
        let files = &self.fakes.files;
        if !effect.only_reads_files() && !matches!(effect, Effect::Follow { .. }) {
            self.invariants.borrow().iter().for_each(|invariant| invariant.mark_stale());
            self.injector.history.borrow_mut().remark(format!("effect: {effect}"));
        }
        let changed = |path: &std::path::Path, is_changed: bool| {
            self.injector
                .news
                .borrow_mut()
                .extend(is_changed.then(|| News::File(path.into(), permit.map(|it| it.reader.clone()))));
            Value::Null
        };
        Ok(match effect {
            Effect::Http(given) => {
                let request = value!({
                    "body": &given.body, "headers": given.headers.clone(), "method": &given.method, "url": &given.url,
                    "json": json::parse(given.body.as_bytes()).unwrap_or_default(),
                    "ca": Some(&given.authorities).filter(|it| !it.is_empty()), "timeout": given.timeout.as_secs_f64(),
                });
                let fake = self.fakes.http.borrow().clone();
                complete_reply(self.ask(fake, "fake_http(|request| #{ status: 200 })", effect, &[request])?)
            }
            Effect::Acme(step, options) => {
                let request = value!({ "json": options.clone(), "method": step.name(), "url": &options["directory"] });
                let fake = self.fakes.http.borrow().clone();
                self.ask(fake, "fake_http(|request| #{ json: #{ account: \"a\" } })", effect, &[request])?["json"]
                    .clone()
            }
            Effect::Run { command, stdin, timeout } => {
                let options = value!({ "env": command.env.clone(), "stdin": stdin, "timeout": timeout.as_secs_f64() });
                let args = [(&command.program).into(), command.args.iter().map(Value::from).collect(), options];
                let (fake, count) = self.fakes.run.borrow().clone().unzip();
                let example = "fake_run(|program, args| #{ code: 0 })";
                let mut result = self.ask(fake, example, effect, &args[..count.unwrap_or_default()])?;
                result.set_default("code", 0);
                ["stdout", "stderr"].into_iter().for_each(|stream| result.set_default(stream, ""));
                result.into()
            }
            Effect::Follow { command, from } => {
                let topic = command.topic(&permit.ok_or("only a controller can follow a program")?.reader);
                let (output, mut positions) = (self.fakes.output.borrow(), self.fakes.positions.borrow_mut());
                let (all, position) =
                    (output.get(&command.program).map_or(&[][..], |all| all), positions.entry(topic).or_default());
                *position = (*from as usize).max(*position);
                value!({ "dropped": 0, "lines": all[*position..].to_vec(), "next": all.len() as i64, "running": true })
            }
            Effect::ReadFile { path, as_bytes } => match files.borrow().content(path)? {
                Some(bytes) => {
                    script::as_read(bytes, *as_bytes).map_err(|error| format!("{}: {error}", path.display()))?
                }
                None => Value::Null,
            },
            Effect::FileInfo(path) => files.borrow().entry(path).map(|entry| entry.described(path)).unwrap_or_default(),
            Effect::ReadEnvironment => Map::new().into(),
            Effect::ListFiles(folder) => files.borrow().names_in(folder),
            Effect::FindFiles { glob, .. } => files.borrow().find(glob)?,
            Effect::WriteFile { path, content, mode } => {
                changed(path, files.borrow_mut().write(path, content, *mode, self.store.now()))
            }
            Effect::RemoveFile(path) => changed(path, files.borrow_mut().remove(path)),
        })
    }

    /// What a fake throws, the controller meets as the effect's failure.
    fn ask(&self, fake: Option<FnPtr>, example: &str, effect: &Effect, args: &[Value]) -> ScriptResult<Map> {
        let fault =
            |message: String| self.fail(Diagnostic::new(&self.unit.label, message).hint(format!("as in: {example}")));
        let Some(fake) = fake else {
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

    /// How many arguments a closure or a function is called with, if its definition is at hand.
    fn parameters_of(&self, function: &FnPtr) -> Option<usize> {
        let defined = self.unit.files().into_iter().flat_map(|file| file.ast().iter_functions());
        let counts = defined.filter(|it| it.name == function.fn_name()).map(|it| it.params.len());
        counts.min()?.checked_sub(function.curry().len())
    }
}

fn complete_reply(mut reply: Map) -> Value {
    let body = if reply["json"].is_null() { String::new() } else { reply["json"].to_string() };
    reply.set_default("status", 200);
    reply.set_default("body", body);
    let (mut joined, mut all) = (Map::new(), Map::new());
    for (name, given) in reply["headers"].entries() {
        let values = given.as_list().map_or(vec![given.clone()], |values| values.to_vec());
        let as_one = given.as_list().map(|_| values.iter().map(Value::str).collect::<Vec<_>>().join(", "));
        joined.set(name, as_one.map_or(given.clone(), Value::from));
        all.set(name, values);
    }
    reply.set("headers", joined);
    reply.set_default("all_headers", all);
    reply.into()
}

#[export_module]
pub mod functions {
    /// Answers the controllers' `http` calls. `answer` gets `#{ method, url, headers, body, json, ca, timeout }` and gives
    /// `#{ status, headers, body, json }` or any part of it, or throws for a server that doesn't answer.
    #[rhai_fn(return_raw, volatile)]
    pub fn fake_http(answer: FnPtr) -> ScriptResult<()> {
        let run = TestRun::current()?;
        if run.parameters_of(&answer).is_some_and(|count| count != 1) {
            return Err("the fake takes one parameter, as in |request| …".into());
        }
        run.fakes.http.replace(Some(answer));
        Ok(())
    }

    /// Answers the controllers' `run` calls. `answer` gets the program, its arguments and, if it has a third parameter,
    /// `#{ stdin, env, timeout }`. It gives `#{ code, stdout, stderr }` or any part of it.
    #[rhai_fn(return_raw, volatile)]
    pub fn fake_run(answer: FnPtr) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let count = run.parameters_of(&answer).unwrap_or(2);
        if !(2..=3).contains(&count) {
            return Err("the fake takes two or three parameters, as in |program, args, options| …".into());
        }
        run.fakes.run.replace(Some((answer, count)));
        Ok(())
    }

    /// Has a program write these lines, for each controller that calls `follow` on it. Files need no fake: in a test they
    /// are kept in memory, where the test's own `write_file` and `remove_file` wake whoever has read them.
    #[rhai_fn(return_raw, volatile)]
    pub fn fake_lines(program: &str, lines: rhai::Array) -> ScriptResult<()> {
        let run = TestRun::current()?;
        run.fakes
            .output
            .borrow_mut()
            .entry(program.into())
            .or_default()
            .extend(to_value(&lines.into())?.items().iter().cloned());
        run.injector.news.borrow_mut().push(News::Output(program.into()));
        Ok(())
    }

    /// Sends a webhook to a path such as `"/deploy/shop"`, and returns the status that its sender would get. Options:
    /// `headers`, and `body` or `json`.
    #[rhai_fn(return_raw, volatile)]
    pub fn send_request(path: &str, options: Dynamic) -> ScriptResult<i64> {
        let known =
            [("headers", options::Type::Settings), ("body", options::Type::Text), ("json", options::Type::Varied)];
        let (headers, body) = script::headers_and_body(&options::read(&options, &known, "send_request")?)?;
        let (run, (path, query)) = (TestRun::current()?, path.split_once('?').unwrap_or((path, "")));
        let headers = headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        let (request, scripts) = (Request { headers, query, body: body.as_bytes() }, run.sandbox()?.scripts.clone());
        let Some((controls, object)) = scripts.iter().find_map(|script| script.addressee(&run.store, path)) else {
            return Ok(404);
        };
        if body.len() > LARGEST_BODY {
            return Ok(413);
        }
        let kept = controls
            .authenticate(&run.store, &object, &request)
            .and_then(|()| controls.keep(&run.store, &object, &request));
        Ok(kept.map_or_else(|(status, _)| status.as_u16().into(), |_| 202))
    }
}
