//! `setpoint import`: another tool's file as a Stack. Each format has a module that fills in a [`stack::Stack`].

mod compose;
mod document;
mod process_compose;
mod procfile;
mod source;
mod stack;
mod variables;
mod write;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::output::{Output, clean, counted, print_json, print_line, warn};
use crate::cli::{Failure, Folders, Outcome};
use document::Document;
use source::Source;
use stack::Stack;

const EXAMPLES: &str = "\
Examples:
  setpoint import                          Take the process-compose.yaml, Procfile or compose.yaml that is here
  setpoint import db/compose.yaml --name db    Write a second Stack, to manifests/db.yaml

What a Stack can't say is named, here and in a comment. Nothing that exists is changed.";

/// In order of preference.
const USUAL_FILES: [&str; 8] = [
    "process-compose.yaml",
    "process-compose.yml",
    "Procfile.dev",
    "Procfile",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];

/// Turn a Procfile, process-compose.yaml or compose.yaml into a Stack
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// The file to read [default: the first of the usual names, here or in the project]
    file: Option<PathBuf>,
    /// The name of the Stack and of its file [default: the folder's, in stack.yaml]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// The files in a folder that `import` finds by itself.
pub fn usual_files(folder: &Path) -> Vec<&'static str> {
    USUAL_FILES.into_iter().filter(|name| folder.join(name).is_file()).collect()
}

impl Import {
    pub fn run(self, folders: &Folders) -> Outcome {
        if let Some(name) = self.name.as_ref().filter(|name| stack::label(name) != **name) {
            return Err(Failure::Usage(format!(
                "--name takes letters in lower case, digits and -, as in {}",
                stack::label(name)
            )));
        }
        let manifests = std::path::absolute(&folders.manifests)?;
        let manifests = manifests.canonicalize().ok().filter(|_| !manifests.is_symlink()).unwrap_or(manifests);
        let project = manifests.parent().unwrap_or(&manifests);
        let file = self.file.clone().map_or_else(|| find_file(project), Ok)?;
        let source = Source::read(&file, project)?;
        let mut stack = convert(&source)?;
        stack.name = self.name.clone().unwrap_or(stack.name);
        stack.settle().map_err(|why| source.error(why))?;

        let target = folders.manifests.join(format!("{}.yaml", self.name.as_deref().unwrap_or("stack")));
        let from = source.path(&file.file_name().unwrap_or_default().to_string_lossy());
        create(&target, &write::manifest(&stack, &from))?;
        self.report(&stack, &source, &target);
        Ok(())
    }

    fn report(&self, stack: &Stack, source: &Source, target: &Path) {
        let of_apps =
            stack.apps.iter().flat_map(|app| app.notes.iter().map(move |note| format!("{}: {note}", app.name)));
        let notes: Vec<String> = stack.notes.iter().cloned().chain(of_apps).collect();
        let target = target.display().to_string();
        if self.output.is_json() {
            let apps: Vec<&str> = stack.apps.iter().map(|app| app.name.as_str()).collect();
            return print_json(&serde_json::json!({ "created": target, "apps": apps, "notes": notes }));
        }
        notes.iter().for_each(warn);
        let apps = counted(stack.apps.len(), "App");
        print_line(format_args!("created {} from {}, with {apps}", clean(&target), clean(&source.name)));
        eprintln!("\nNext: read it, then `setpoint check` and `setpoint run`.");
    }
}

fn find_file(project: &Path) -> Result<PathBuf, Failure> {
    for folder in [Path::new(""), project] {
        if let [first, others @ ..] = &usual_files(folder)[..] {
            if !others.is_empty() {
                warn(format_args!("taking {first}; for {}, name the file and give --name", others.join(" or ")));
            }
            return Ok(folder.join(first));
        }
    }
    Err(Failure::new(format!("there is nothing to import here; name a file, or add one of {}", USUAL_FILES.join(", "))))
}

fn convert(source: &Source) -> Result<Stack, Failure> {
    let name = source.name.rsplit('/').next().unwrap_or_default().to_lowercase();
    if name.contains("procfile") {
        return procfile::convert(source);
    }
    let document = Document::parse(source)?;
    match ["processes", "services"].map(|key| document.root.get(key).is_some()) {
        [true, _] => process_compose::convert(&document),
        [_, true] => compose::convert(document),
        _ => Err(source.error("it has no `services` as Compose's files do, and no `processes` as process-compose's do; a Procfile has that word in its name")),
    }
}

fn create(target: &Path, text: &str) -> Outcome {
    let write = || {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        File::create_new(target)?.write_all(text.as_bytes())
    };
    write().map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists if target.exists() => {
            Failure::new(format!("{} exists, and is kept; move it away, or give another --name", target.display()))
        }
        _ => Failure::new(format!("cannot create {}: {error}", target.display())),
    })
}
