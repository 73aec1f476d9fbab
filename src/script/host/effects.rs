//! The functions that reach outside the store for servers and programs, and the one way by which every effect goes.

use std::time::Duration;

use rhai::plugin::*;

use super::outside;
use super::writes::thrown;
use crate::object::{Map, Str, Value, json};
use crate::script::effect::{Command, Effect, HttpRequest, Permit};
use crate::script::options::{self, Type};
use crate::script::pass::{self, Pass};
use crate::script::value::{ScriptResult, to_duration, to_dynamic, to_value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a pass runs whose files can't be watched.
const POLL: Duration = Duration::from_secs(5);

impl Pass {
    fn permit(&self) -> Option<Permit> {
        self.subject.as_ref().map(|subject| Permit {
            reader: (self.writer.clone(), subject.key.clone()),
            project: subject.controller.project().into(),
            effects: subject.controller.controls().effects.for_object(&subject.latest),
        })
    }

    fn poll(&mut self, why: &str) -> ScriptResult<()> {
        let message = format!("its files are looked at only every {POLL:?}, since they can't be watched: {why}");
        self.record(true, "CannotWatch", &(message + "; raise fs.inotify.max_user_watches and max_user_instances"))?;
        self.wake_at(self.store.now() + POLL)
    }
}

/// With `wakes`, the pass subscribes to what the effect looks at.
pub(super) fn perform(effect: Effect, wakes: bool) -> ScriptResult<Value> {
    // A test's fake is itself a script, so the pass can't stay borrowed.
    let (permit, interceptor, store, sensors) = pass::with(|pass| {
        pass.may_act()?;
        let sensors = pass.tracker.as_ref().and_then(|tracker| tracker.sensors());
        Ok((pass.permit(), pass.interceptor.clone(), pass.store.clone(), sensors))
    })?;
    permit.iter().try_for_each(|permit| permit.effects.allow(&effect))?;
    let topic = permit.as_ref().and_then(|permit| effect.topic(&permit.reader)).filter(|_| wakes);
    // The controllers folder need not be beside the manifests, and the sensors know only one project.
    let elsewhere = permit
        .as_ref()
        .map(|it| &it.project)
        .filter(|own| sensors.as_ref().is_some_and(|it| it.files.project != **own));
    let topic = topic.map(|topic| elsewhere.map_or(topic.clone(), |project| topic.under(project)));
    if let Some(topic) = &topic {
        // What has changed so far is about to be seen, and need not wake the pass again.
        sensors.iter().for_each(|sensors| sensors.files.catch_up());
        pass::with(|pass| {
            pass.tracker.iter().for_each(|tracker| tracker.listen(topic));
            Ok(())
        })?;
    }
    if let Some(interceptor) = interceptor {
        return interceptor.perform(&effect, permit.as_ref());
    }
    let permit = permit.ok_or("only a controller can have effects")?;
    if !effect.only_reads_files() {
        store.durable_blocking().map_err(|refusal| thrown(&refusal))?;
    } else if let Some((topic, sensors)) = topic.zip(sensors.as_ref()) {
        outside::check(&effect, &permit)?;
        match sensors.files.watch(&topic, matches!(effect, Effect::FindFiles { afresh: true, .. })) {
            Ok(found) if matches!(effect, Effect::FindFiles { .. }) => return Ok(found?),
            Ok(_) => {}
            Err(why) => pass::with(|pass| pass.poll(&why))?,
        }
    }
    Ok(outside::perform(&effect, &permit, sensors.as_deref())?)
}

fn timeout(options: &Map) -> ScriptResult<Duration> {
    if options["timeout"].is_null() {
        return Ok(DEFAULT_TIMEOUT);
    }
    let given = Duration::try_from(to_duration(&to_dynamic(&options["timeout"]))?)
        .ok()
        .filter(|given| *given <= LONGEST_TIMEOUT);
    given.ok_or_else(|| format!("`timeout` is at most {} s", LONGEST_TIMEOUT.as_secs()).into())
}

fn command(program: &str, args: rhai::Array, options: &Map) -> ScriptResult<Command> {
    let text = |arg: &Value| arg.as_text().cloned().unwrap_or_else(|| arg.to_string().into());
    let args = to_value(&args.into())?.items().iter().map(text).collect();
    Ok(Command { program: program.into(), args, env: options["env"].as_map().cloned().unwrap_or_default() })
}

/// The `headers` of a request, and its `body` or `json` as text.
pub fn headers_and_body(options: &Map) -> ScriptResult<(Map, Str)> {
    let mut headers = options["headers"].as_map().cloned().unwrap_or_default();
    if options["json"].is_null() {
        return Ok((headers, options["body"].text()));
    }
    if !options["body"].is_null() {
        return Err("a request has a `body` or `json`, and not both".into());
    }
    if !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        headers.set("content-type", "application/json");
    }
    Ok((headers, Str::unique(&options["json"].to_string())))
}

#[export_module]
pub mod functions {
    /// Sends a request to an origin in `effects.http`, and returns `#{ status, headers, all_headers, body, json }`,
    /// whatever the status. Throws if there is no answer. Redirects are not followed. A repeated header is joined with
    /// commas in `headers`, and is a list in `all_headers`. A body that is not UTF-8 comes exactly in `base64`.
    ///
    /// Options: `headers`, where a list repeats one; `body` or `json`; `ca`, the PEM text of the authorities to trust in
    /// place of the system's; and `timeout` (10 s unless given).
    #[rhai_fn(return_raw, volatile, name = "http")]
    pub fn http_with(method: &str, url: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        let known = [
            ("headers", Type::Settings),
            ("body", Type::Text),
            ("json", Type::Varied),
            ("ca", Type::Text),
            ("timeout", Type::Varied),
        ];
        let options = options::read(&options, &known, "http")?;
        let ((headers, body), timeout) = (headers_and_body(&options)?, timeout(&options)?);
        let (method, url, authorities) = (method.to_uppercase().into(), url.into(), options["ca"].text());
        let mut reply = perform(Effect::Http(HttpRequest { method, url, headers, body, authorities, timeout }), false)?;
        let parsed = json::parse(reply["body"].str().as_bytes()).unwrap_or_default();
        reply.map_mut().set_default("json", parsed);
        Ok(to_dynamic(&reply))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn http(method: &str, url: &str) -> ScriptResult<Dynamic> {
        http_with(method, url, Dynamic::UNIT)
    }

    /// Runs a program in `effects.programs` with a list of arguments, through no shell, and returns
    /// `#{ code, stdout, stderr }`. Output that is not UTF-8 comes exactly in `stdout_base64` or `stderr_base64`.
    /// Options: `stdin`, `env`, and `timeout` (10 s unless given).
    #[rhai_fn(return_raw, volatile, name = "run")]
    pub fn run_with(program: &str, args: rhai::Array, options: Dynamic) -> ScriptResult<Dynamic> {
        let known = [("stdin", Type::Text), ("env", Type::Settings), ("timeout", Type::Varied)];
        let options = options::read(&options, &known, "run")?;
        let (command, stdin) = (command(program, args, &options)?, options["stdin"].text());
        Ok(to_dynamic(&perform(Effect::Run { command, stdin, timeout: timeout(&options)? }, false)?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn run(program: &str, args: rhai::Array) -> ScriptResult<Dynamic> {
        run_with(program, args, Dynamic::UNIT)
    }

    /// Keeps a program in `effects.programs` running for as long as each pass calls this, and wakes the pass when it
    /// writes a line or ends. Returns `#{ lines, dropped, running, code }`: what it has written to either stream since the
    /// last pass that ended well, how many lines were lost to the limit, and the code that it last ended with. The one
    /// option is `env`.
    ///
    /// ```rhai
    /// for line in follow("journalctl", ["-f", "-n", "0", "-u", "backup"]).lines { event("Logged", line); }
    /// ```
    #[rhai_fn(return_raw, volatile, name = "follow")]
    pub fn follow_with(program: &str, args: rhai::Array, options: Dynamic) -> ScriptResult<Dynamic> {
        let command = command(program, args, &options::read(&options, &[("env", Type::Settings)], "follow")?)?;
        let id = command.id();
        let from = pass::with(|pass| pass.subject().map(|_| pass.memory.next_line_of(id)))?;
        let mut output = perform(Effect::Follow { command, from }, true)?;
        let next = output.map_mut().remove("next").and_then(|next| next.as_int()).unwrap_or_default();
        pass::with(|pass| {
            pass.lines_taken.push((id, next as u64));
            Ok(to_dynamic(&output))
        })
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn follow(program: &str, args: rhai::Array) -> ScriptResult<Dynamic> {
        follow_with(program, args, Dynamic::UNIT)
    }
}
