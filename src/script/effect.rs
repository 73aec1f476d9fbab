//! What a script may do outside the store: only what its `CONTROLS` declares.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::options::only_keys;
use crate::object::{Map, Str, Value};

/// What `effects` in `CONTROLS` declares.
#[derive(Clone, Default)]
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

pub fn origin_of(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let usual_port = [("http", 80), ("https", 443)].into_iter().find(|(scheme, _)| url.scheme_str() == Some(scheme))?;
    Some(format!("{}://{}:{}", usual_port.0, url.host()?.to_lowercase(), url.port_u16().unwrap_or(usual_port.1)))
}

/// Without `.` steps; `None` if it has a `..`.
pub fn plain(path: &str) -> Option<PathBuf> {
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

    pub fn allow(&self, effect: &Effect) -> Result<(), String> {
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
