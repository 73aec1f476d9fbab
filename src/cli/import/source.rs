//! The file that is imported, and the `.env` beside it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::cli::Failure;
use crate::cli::output::warn;
use crate::object::{Diagnostic, yaml};
use crate::textfile::{self, dotenv};

const LARGEST_FILE: u64 = 1 << 20;

pub struct Source {
    /// Its path, for messages.
    pub name: String,
    pub text: String,
    /// Its folder, as an absolute path.
    pub folder: PathBuf,
    project: PathBuf,
    /// `None` if there is no such file.
    pub dotenv: Option<BTreeMap<String, String>>,
}

impl Source {
    pub fn read(file: &Path, project: &Path) -> Result<Self, Failure> {
        let text = read_text(file)?;
        let folder = std::path::absolute(file)?.parent().unwrap_or(project).canonicalize()?;
        let beside = file.with_file_name(".env");
        let dotenv = beside.is_file().then(|| read_dotenv(&beside)).transpose()?;
        let project = project.canonicalize().unwrap_or_else(|_| project.into());
        Ok(Self { name: file.display().to_string(), text, folder, project, dotenv })
    }

    /// A path that starts at this file, as one that starts at the project.
    pub fn path(&self, given: &str) -> String {
        let home = std::env::var("HOME").ok().filter(|_| given == "~" || given.starts_with("~/"));
        let given = home.map_or_else(|| given.into(), |home| home + &given[1..]);
        if given.starts_with('/') {
            return given;
        }
        let mut whole = self.folder.clone();
        for part in Path::new(&given).components() {
            match part {
                Component::ParentDir => _ = whole.pop(),
                part => whole.push(part),
            }
        }
        let shared = whole.components().zip(self.project.components()).take_while(|(a, b)| a == b).count();
        let up = self.project.components().skip(shared).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(whole.components().skip(shared)).collect();
        if relative.as_os_str().is_empty() { ".".into() } else { relative.display().to_string() }
    }

    pub fn folder_name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn error(&self, message: impl Into<String>) -> Failure {
        Failure::Located(Diagnostic::new(&self.name, message).into())
    }

    /// `at` is a byte offset. The line is not quoted, since it may hold a password.
    pub fn error_at(&self, at: usize, message: impl Into<String>) -> Failure {
        let (line, column) = yaml::line_and_column(&self.text, at);
        Failure::Located(Diagnostic::new(&self.name, message).at(line, column, None).into())
    }
}

fn unreadable(file: &Path, why: impl std::fmt::Display) -> Failure {
    Failure::new(format!("cannot read {}: {why}", file.display()))
}

fn read_text(file: &Path) -> Result<String, Failure> {
    let read = textfile::read_bytes(file, LARGEST_FILE).and_then(|bytes| textfile::decode(&bytes));
    let read = read.map_err(|why| unreadable(file, why))?;
    if read.is_guess {
        warn(format_args!("{} is not UTF-8, and is read as Windows-1252", file.display()));
    }
    Ok(read.text)
}

fn read_dotenv(file: &Path) -> Result<BTreeMap<String, String>, Failure> {
    let settings = dotenv::parse(&read_text(file)?).map_err(|why| unreadable(file, why))?;
    Ok(dotenv::expand(&settings, &|name| std::env::var(name).ok()).map_err(|why| unreadable(file, why))?.values)
}
