//! What a script may do outside the store: only what its `CONTROLS` declares.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::options::{names, only_keys};
use crate::object::{self, Map, Object, Str, Value};
use crate::sensors::{Glob, Reader, Topic};

/// What `effects` in `CONTROLS` declares.
#[derive(Clone, Default)]
pub struct Effects {
    /// Scheme, host and port.
    pub origins: Vec<String>,
    pub programs: Vec<Str>,
    pub folders: Vec<PathBuf>,
    /// The fields of the script's object that name further origins, and further folders or files.
    pub origin_fields: Vec<object::Path>,
    pub folder_fields: Vec<object::Path>,
}

/// Who asks for an effect, and what it may do.
pub struct Permit {
    pub reader: Reader,
    /// Where relative paths start.
    pub project: PathBuf,
    /// With what the object's fields name.
    pub effects: Effects,
}

pub struct HttpRequest {
    pub method: Str,
    pub url: Str,
    pub headers: Map,
    pub body: Str,
    /// In PEM. Empty for the system's.
    pub authorities: Str,
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Command {
    pub program: Str,
    pub args: Vec<Str>,
    pub env: Map,
}

#[derive(Clone, Copy)]
pub enum AcmeStep {
    Account,
    Order,
    Finish,
}

impl AcmeStep {
    /// The function that takes it.
    pub fn name(self) -> &'static str {
        ["acme_account", "acme_order", "acme_finish"][self as usize]
    }
}

pub enum Effect {
    /// With the function's options, of which `directory` is the authority's URL.
    Acme(AcmeStep, Map),
    Http(HttpRequest),
    Run {
        command: Command,
        stdin: Str,
        timeout: Duration,
    },
    /// The lines before `from` are done with.
    Follow {
        command: Command,
        from: u64,
    },
    /// A value can't hold bytes, so those come as base64.
    ReadFile {
        path: PathBuf,
        as_bytes: bool,
    },
    FileInfo(PathBuf),
    ListFiles(PathBuf),
    FindFiles {
        glob: Glob,
        afresh: bool,
    },
    WriteFile {
        path: PathBuf,
        content: Vec<u8>,
        mode: Option<u32>,
    },
    RemoveFile(PathBuf),
    /// The variables of this process, for a `.env` file to use.
    ReadEnvironment,
}

/// Without a query, arguments or contents, which may hold a key.
impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Acme(step, options) => write!(f, "call {} at {}", step.name(), options["directory"].str()),
            Self::Http(it) => write!(f, "send {} {}", it.method, it.url.split('?').next().unwrap_or_default()),
            Self::Run { command, .. } => write!(f, "run {}", command.program),
            Self::Follow { command, .. } => write!(f, "follow {}", command.program),
            Self::ReadFile { path, .. } => write!(f, "read {}", path.display()),
            Self::FileInfo(path) => write!(f, "look at {}", path.display()),
            Self::ListFiles(path) => write!(f, "list {}", path.display()),
            Self::FindFiles { glob, .. } => write!(f, "find {}", glob.pattern.display()),
            Self::WriteFile { path, .. } => write!(f, "write {}", path.display()),
            Self::ReadEnvironment => f.write_str("read the environment"),
            Self::RemoveFile(path) => write!(f, "remove {}", path.display()),
        }
    }
}

impl Command {
    pub fn id(&self) -> u64 {
        object::hash_of((&self.program, &self.args, Value::from(self.env.clone()).to_string()))
    }

    pub fn topic(&self, reader: &Reader) -> Topic {
        Topic::Program(reader.clone(), self.program.clone(), self.id())
    }
}

impl Effect {
    pub fn only_reads_files(&self) -> bool {
        matches!(
            self,
            Self::ReadFile { .. }
                | Self::FileInfo(_)
                | Self::ListFiles(_)
                | Self::FindFiles { .. }
                | Self::ReadEnvironment
        )
    }

    /// Whether it runs kustomize or helm in a way that only prints manifests. Their other flags can run any program.
    pub fn only_renders(&self) -> bool {
        const FLAGS: [&str; 5] = ["-", "--include-crds", "--namespace", "--skip-tests", "--values"];
        let Self::Run { command: Command { program, args, env }, .. } = self else { return false };
        let verb = (program.as_str(), args.first().map_or("", |verb| verb.as_str()));
        matches!(verb, ("kustomize", "build") | ("kubectl", "kustomize") | ("helm", "template"))
            && env.is_empty()
            && args.iter().all(|arg| !arg.starts_with('-') || FLAGS.contains(&arg.as_str()))
    }

    /// What it subscribes the pass to.
    pub fn topic(&self, reader: &Reader) -> Option<Topic> {
        match self {
            Self::ReadFile { path, .. } | Self::FileInfo(path) => Some(Topic::File(path.clone())),
            Self::ListFiles(path) => Some(Topic::Folder(path.clone())),
            Self::FindFiles { glob, .. } => Some(Topic::Glob(glob.clone())),
            Self::Follow { command, .. } => Some(command.topic(reader)),
            Self::Acme(..)
            | Self::Http(_)
            | Self::Run { .. }
            | Self::WriteFile { .. }
            | Self::RemoveFile(_)
            | Self::ReadEnvironment => None,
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

/// The same, but it may start with `..`, as a path that an object names may.
pub fn plain_from_above(path: &str) -> Option<PathBuf> {
    let steps: PathBuf = Path::new(path).components().filter(|step| *step != Component::CurDir).collect();
    steps.components().skip(steps_up(&steps)).all(|step| step != Component::ParentDir).then_some(steps)
}

fn steps_up(path: &Path) -> usize {
    path.components().take_while(|step| *step == Component::ParentDir).count()
}

impl Effects {
    pub fn parse(effects: &Value) -> Result<Self, String> {
        const FORM: &str = "`effects` is a map of lists, such as #{ http: [\"https://example.com\"], programs: [\"git\"], folders: [\"out\"] }";
        if effects.is_null() {
            return Ok(Self::default());
        }
        only_keys(effects.as_map().ok_or(FORM)?, &["http", "programs", "folders", "from_object"], "`effects`")?;
        const FROM_OBJECT: &str =
            "`effects.from_object` lists fields, as in #{ http: [\"spec.url\"], folders: [\"spec.path\"] }";
        let from_object = &effects["from_object"];
        if !from_object.is_null() {
            only_keys(from_object.as_map().ok_or(FROM_OBJECT)?, &["http", "folders"], "`effects.from_object`")?;
        }
        let fields = |key: &str| -> Result<Vec<object::Path>, String> {
            let field = |path: &Str| path.parse().map_err(|error| format!("in `effects.from_object`: {error}"));
            names(&from_object[key]).ok_or(FROM_OBJECT)?.iter().map(field).collect()
        };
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
            origin_fields: fields("http")?,
            folder_fields: fields("folders")?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
            && self.programs.is_empty()
            && self.folders.is_empty()
            && self.origin_fields.is_empty()
            && self.folder_fields.is_empty()
    }

    /// Whether a pass can wait for a server or a program.
    pub fn calls_others(&self) -> bool {
        !self.origins.is_empty() || !self.programs.is_empty() || !self.origin_fields.is_empty()
    }

    /// With what this object's fields name. A field that is empty names nothing, and not the whole project.
    pub fn for_object(&self, object: &Object) -> Self {
        let mut all = self.clone();
        for field in &self.origin_fields {
            field.for_each(object, |url| all.origins.extend(origin_of(url.str())));
        }
        for field in &self.folder_fields {
            field.for_each(object, |path| {
                all.folders.extend(plain_from_above(path.str()).filter(|_| !path.str().is_empty()))
            });
        }
        all
    }

    /// The declared folder that holds `path`.
    pub fn folder_of(&self, path: &Path) -> Option<&Path> {
        self.folders.iter().map(PathBuf::as_path).find(|folder| {
            path.starts_with(folder) && (folder.is_absolute(), steps_up(folder)) == (path.is_absolute(), steps_up(path))
        })
    }

    pub fn allow(&self, effect: &Effect) -> Result<(), String> {
        let refuse =
            |key: &str, what: &str| Err(format!("{what:?} is not declared; add it to `effects.{key}` in CONTROLS"));
        let within = |path: &Path, folder: &Path| match self.folder_of(path) {
            Some(_) => Ok(()),
            None if steps_up(path) > 0 => Err(format!("{path:?} has a `..`, which could lead out of its folder")),
            None if folder == Path::new("") => refuse("folders", "."),
            None => refuse("folders", &folder.to_string_lossy()),
        };
        let at_known_origin = |url: &str| match origin_of(url) {
            Some(origin) if self.origins.contains(&origin) => Ok(()),
            Some(origin) => refuse("http", &origin),
            None => Err("that is not a valid http or https URL".into()),
        };
        match effect {
            Effect::Http(request) => at_known_origin(&request.url),
            Effect::Acme(_, options) => at_known_origin(options["directory"].str()),
            Effect::Run { command, .. } | Effect::Follow { command, .. } => {
                match command.env.keys().find(|name| *name == "PATH" || name.starts_with("LD_")) {
                    _ if !self.programs.contains(&command.program) => refuse("programs", &command.program),
                    Some(name) => Err(format!("`env` can't set {name}, which would change what program runs")),
                    None => Ok(()),
                }
            }
            Effect::ReadEnvironment => Ok(()),
            Effect::ListFiles(path) => within(path, path),
            Effect::FindFiles { glob, .. } => within(&glob.pattern, &glob.base()),
            Effect::ReadFile { path, .. }
            | Effect::FileInfo(path)
            | Effect::WriteFile { path, .. }
            | Effect::RemoveFile(path) => within(path, path.parent().unwrap_or(path)),
        }
    }
}
