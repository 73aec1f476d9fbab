//! `setpoint init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use clap::Args;

use crate::cli::output::{Output, clean, print_json, print_line, warn};
use crate::cli::{Failure, Folders, Outcome, import};

const EXAMPLES: &str = "\
Examples:
  setpoint init && setpoint run
  setpoint init shop                Make the project in a new folder

Nothing that exists is changed.";

const DEMO: &str = include_str!("../../../manifests/hello.yaml");

/// Make a small working project
#[derive(Args)]
#[command(after_help = EXAMPLES, display_order = 0)]
pub struct Init {
    /// Where [default: here]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Init {
    pub fn run(self, folders: &Folders) -> Outcome {
        let root = self.folder.clone().unwrap_or_default();
        let (manifests, controllers) = (root.join(&folders.manifests), root.join(&folders.controllers));
        let importable = import::usual_files(&root).into_iter().next();
        let (mut created, mut kept) = (Vec::new(), Vec::new());
        let mut note = |path: &Path, made: io::Result<()>| {
            let shown = path.display().to_string();
            match made {
                Ok(()) => created.push(shown),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => kept.push(shown),
                Err(error) => return Err(Failure::new(format!("cannot create {shown}: {error}"))),
            }
            Ok(())
        };
        fs::create_dir_all(&manifests)
            .map_err(|error| Failure::new(format!("cannot create {}: {error}", manifests.display())))?;
        // A daemon may be following this folder, and would start the demo beside the real services.
        if fs::read_dir(&manifests)?.flatten().any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            note(&manifests, Err(io::ErrorKind::AlreadyExists.into()))?;
        } else if importable.is_none() {
            let demo = manifests.join("hello.yaml");
            note(&demo, create(&demo, DEMO))?;
        }
        let made = if controllers.exists() {
            Err(io::ErrorKind::AlreadyExists.into())
        } else {
            fs::create_dir_all(&controllers)
        };
        note(&controllers, made)?;
        if folders.state.components().all(|part| matches!(part, Component::Normal(_))) {
            let (ignore, rule) = (root.join(".gitignore"), format!("/{}/", folders.state.display()));
            note(&ignore, create(&ignore, &format!("# Holds the API's token and every Secret.\n{rule}\n")))?;
            if !fs::read_to_string(&ignore).unwrap_or_default().contains(rule.trim_matches('/')) {
                warn(format_args!("add {rule} to .gitignore; it will hold the API's token and every Secret"));
            }
        }
        if self.output.is_json() {
            print_json(&value!({ "created": created, "kept": kept, "importable": importable }));
            return Ok(());
        }
        created.iter().for_each(|path| print_line(format_args!("created {}", clean(path))));
        kept.iter().for_each(|path| print_line(format_args!("kept {} as it is", clean(path))));
        let place = self.folder.map_or(String::new(), |folder| format!(" in {}", folder.display()));
        if let Some(file) = importable {
            eprintln!(
                "\nNext{}: `setpoint import` turns your {file} into a Stack, and `setpoint run` runs that.",
                clean(&place)
            );
            return Ok(());
        }
        eprintln!(
            "\nNext{}: `setpoint run`, and in another terminal `setpoint status --wait` or `setpoint ui`.",
            clean(&place)
        );
        Ok(())
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes())
}
