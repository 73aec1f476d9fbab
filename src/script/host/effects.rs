//! The functions that reach outside the store: HTTP, programs and files.

use std::path::PathBuf;
use std::time::Duration;

use rhai::plugin::*;

use super::outside;
use super::writes::thrown;
use crate::object::{Map, Str, Value, json};
use crate::script::effect::{Effect, plain};
use crate::script::options::{self, Type};
use crate::script::pass;
use crate::script::value::{ScriptResult, to_duration, to_dynamic, to_value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);

fn perform(effect: Effect) -> ScriptResult<Value> {
    // A test's fake is itself a script, so the pass can't stay borrowed.
    let (script, interceptor, store) = pass::with(|pass| {
        pass.may_act()?;
        let script = pass.subject.as_ref().map(|subject| subject.controller.clone());
        Ok((script, pass.interceptor.clone(), pass.store.clone()))
    })?;
    script.iter().try_for_each(|script| script.controls().effects.allow(&effect))?;
    match (interceptor, script) {
        (Some(interceptor), _) => interceptor.perform(&effect),
        (None, Some(script)) => {
            store.durable_blocking().map_err(|refusal| thrown(&refusal))?;
            Ok(outside::perform(&effect, script.project(), &script.controls().effects)?)
        }
        (None, None) => Err("only a controller can have effects".into()),
    }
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

fn path(given: &str) -> ScriptResult<PathBuf> {
    plain(given).ok_or_else(|| format!("{given:?} has a `..`, which could lead out of its folder").into())
}

#[export_module]
pub mod functions {
    /// Sends a request to an origin in `effects.http`, and returns `#{ status, headers, body, json }`, whatever the
    /// status. Throws if there is no answer. Redirects are not followed. Options: `headers`, `body` or `json`, and
    /// `timeout` (10 s unless given).
    #[rhai_fn(return_raw, volatile, name = "http")]
    pub fn http_with(method: &str, url: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        let known =
            [("headers", Type::Settings), ("body", Type::Text), ("json", Type::Varied), ("timeout", Type::Varied)];
        let options = options::read(&options, &known, "http")?;
        if !options["body"].is_null() && !options["json"].is_null() {
            return Err("a request has a `body` or `json`, and not both".into());
        }
        let mut headers = options["headers"].as_map().cloned().unwrap_or_default();
        let mut body = options["body"].text();
        if !options["json"].is_null() {
            body = Str::unique(&options["json"].to_string());
            if !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
                headers.set("content-type", "application/json");
            }
        }
        let request = Effect::Http {
            method: method.to_uppercase().into(),
            url: url.into(),
            headers,
            body,
            timeout: timeout(&options)?,
        };
        let mut reply = perform(request)?;
        let parsed = json::parse(reply["body"].str().as_bytes()).unwrap_or_default();
        reply.map_mut().set_default("json", parsed);
        Ok(to_dynamic(&reply))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn http(method: &str, url: &str) -> ScriptResult<Dynamic> {
        http_with(method, url, Dynamic::UNIT)
    }

    /// Runs a program in `effects.programs` with a list of arguments, through no shell, and returns
    /// `#{ code, stdout, stderr }`. Options: `stdin`, `env`, and `timeout` (10 s unless given).
    #[rhai_fn(return_raw, volatile, name = "run")]
    pub fn run_with(program: &str, args: rhai::Array, options: Dynamic) -> ScriptResult<Dynamic> {
        let known = [("stdin", Type::Text), ("env", Type::Settings), ("timeout", Type::Varied)];
        let options = options::read(&options, &known, "run")?;
        let text = |arg: &Value| arg.as_text().cloned().unwrap_or_else(|| arg.to_string().into());
        let args = to_value(&args.into())?.items().iter().map(text).collect();
        let env = options["env"].as_map().cloned().unwrap_or_default();
        let effect = Effect::Run {
            program: program.into(),
            args,
            stdin: options["stdin"].text(),
            env,
            timeout: timeout(&options)?,
        };
        Ok(to_dynamic(&perform(effect)?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn run(program: &str, args: rhai::Array) -> ScriptResult<Dynamic> {
        run_with(program, args, Dynamic::UNIT)
    }

    /// The text of a file under a folder in `effects.folders`, or `()` if there is none. Paths start beside the
    /// controllers folder.
    #[rhai_fn(return_raw, volatile)]
    pub fn read_file(path: &str) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(&perform(Effect::ReadFile(super::path(path)?))?))
    }

    /// Replaces a file in one step, making its folders if need be.
    #[rhai_fn(return_raw, volatile)]
    pub fn write_file(path: &str, text: &str) -> ScriptResult<()> {
        perform(Effect::WriteFile(super::path(path)?, Str::unique(text))).map(drop)
    }

    /// Removes a file. One that is gone already is no error.
    #[rhai_fn(return_raw, volatile)]
    pub fn remove_file(path: &str) -> ScriptResult<()> {
        perform(Effect::RemoveFile(super::path(path)?)).map(drop)
    }

    /// The names in a folder, in order.
    #[rhai_fn(return_raw, volatile)]
    pub fn list_files(folder: &str) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(&perform(Effect::ListFiles(path(folder)?))?))
    }
}
