//! What a script may do outside the store: only what its `CONTROLS` declares.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rhai::plugin::*;

use super::outside;
use super::writes::thrown;
use crate::object::{Map, Str, Value, json};
use crate::script::controls::only_keys;
use crate::script::value::{ScriptResult, to_duration, to_dynamic, to_value};
use crate::script::{Script, pass};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Effects {
    /// Scheme, host and port.
    pub origins: Vec<String>,
    pub programs: Vec<Str>,
    pub folders: Vec<PathBuf>,
}

pub enum Effect {
    Http { method: Str, url: Str, headers: Map, body: Str, timeout: Duration },
    Run { program: Str, args: Vec<Str>, stdin: Str, env: Map, timeout: Duration },
    ReadFile(PathBuf),
    WriteFile(PathBuf, Str),
    RemoveFile(PathBuf),
    ListFiles(PathBuf),
}

/// Without a query, arguments or contents, which may hold a key.
impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Http { method, url, .. } => write!(f, "send {method} {}", url.split('?').next().unwrap_or_default()),
            Self::Run { program, .. } => write!(f, "run {program}"),
            Self::ReadFile(path) => write!(f, "read {}", path.display()),
            Self::WriteFile(path, _) => write!(f, "write {}", path.display()),
            Self::RemoveFile(path) => write!(f, "remove {}", path.display()),
            Self::ListFiles(path) => write!(f, "list {}", path.display()),
        }
    }
}

fn origin_of(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let usual_port = [("http", 80), ("https", 443)].into_iter().find(|(scheme, _)| url.scheme_str() == Some(scheme))?;
    Some(format!("{}://{}:{}", usual_port.0, url.host()?.to_lowercase(), url.port_u16().unwrap_or(usual_port.1)))
}

/// Without `.` steps; `None` if it has a `..`.
fn plain(path: &str) -> Option<PathBuf> {
    let steps = Path::new(path).components().filter(|step| *step != Component::CurDir);
    steps.map(|step| (step != Component::ParentDir).then_some(step)).collect()
}

impl Effects {
    pub fn parse(effects: &Value) -> Result<Self, String> {
        const FORM: &str = "`effects` is a map of lists, such as #{ http: [\"https://example.com\"], programs: [\"git\"], folders: [\"out\"] }";
        if effects.is_null() {
            return Ok(Self::default());
        }
        only_keys(effects.as_map().ok_or(FORM)?, &["http", "programs", "folders"], "`effects`")?;
        let texts = |key: &str| match &effects[key] {
            Value::Null => Ok(Vec::new()),
            list => {
                list.as_list().and_then(|list| list.iter().map(|item| item.as_text().cloned()).collect()).ok_or(FORM)
            }
        };
        let origin = |url: &Str| {
            origin_of(url).ok_or_else(|| format!("{url:?} is not an origin such as \"https://example.com:8443\""))
        };
        let folder = |path: &Str| plain(path).ok_or_else(|| format!("write the folder {path:?} without `..`"));
        Ok(Self {
            origins: texts("http")?.iter().map(origin).collect::<Result<_, _>>()?,
            programs: texts("programs")?,
            folders: texts("folders")?.iter().map(folder).collect::<Result<_, _>>()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty() && self.programs.is_empty() && self.folders.is_empty()
    }

    /// The declared folder that holds `path`.
    pub fn folder_of(&self, path: &Path) -> Option<&Path> {
        self.folders
            .iter()
            .map(PathBuf::as_path)
            .find(|folder| path.starts_with(folder) && folder.is_absolute() == path.is_absolute())
    }

    fn allow(&self, effect: &Effect) -> Result<(), String> {
        let refuse =
            |key: &str, what: &str| Err(format!("{what:?} is not declared; add it to `effects.{key}` in CONTROLS"));
        match effect {
            Effect::Http { url, .. } => match origin_of(url) {
                Some(origin) if self.origins.contains(&origin) => Ok(()),
                Some(origin) => refuse("http", &origin),
                None => Err("that is not a valid http or https URL".into()),
            },
            Effect::Run { program, .. } if !self.programs.contains(program) => refuse("programs", program),
            Effect::Run { env, .. } => match env.keys().find(|name| *name == "PATH" || name.starts_with("LD_")) {
                Some(name) => Err(format!("`env` can't set {name}, which would change what program runs")),
                None => Ok(()),
            },
            Effect::ListFiles(path) if self.folder_of(path).is_none() => refuse("folders", &path.to_string_lossy()),
            Effect::ReadFile(path) | Effect::WriteFile(path, _) | Effect::RemoveFile(path)
                if self.folder_of(path).is_none() =>
            {
                refuse("folders", &path.parent().unwrap_or(path).to_string_lossy())
            }
            _ => Ok(()),
        }
    }
}

fn perform(effect: Effect) -> ScriptResult<Value> {
    // A test's fake is itself a script, so the pass can't stay borrowed.
    let (script, world, store) = pass::with(|pass| {
        let script: Option<std::sync::Arc<Script>> = pass.subject.as_ref().map(|subject| subject.script.clone());
        Ok((script, pass.world.clone(), pass.store.clone()))
    })?;
    script.iter().try_for_each(|script| script.controls.effects.allow(&effect))?;
    match (world, script) {
        (Some(world), _) => world.perform(&effect),
        (None, Some(script)) => {
            store.durable_blocking().map_err(|refusal| thrown(&refusal))?;
            Ok(outside::perform(&effect, &script.project, &script.controls.effects)?)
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
        let options = super::super::options(&options, &["headers", "body", "json", "timeout"], "http")?;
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
        let options = super::super::options(&options, &["stdin", "env", "timeout"], "run")?;
        let text =
            |arg: &Dynamic| to_value(arg).map(|arg| arg.as_text().cloned().unwrap_or_else(|| arg.to_string().into()));
        let (args, env) =
            (args.iter().map(text).collect::<ScriptResult<_>>()?, options["env"].as_map().cloned().unwrap_or_default());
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
