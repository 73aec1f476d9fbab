//! Commands for writing, testing and understanding controllers and rules.

mod audit;
mod check;
mod controllers;
mod coverage;
mod eject;
mod eval;
mod functions;
mod lsp;
mod new;
mod pass;
mod plan;
mod test;
mod tree;
mod why;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use clap::{Args, Subcommand};
use parking_lot::Mutex;

use super::client::{Client, ClientError};
use super::output::{clean, print_line};
use super::{Failure, Folders, Outcome};
use crate::script::{limits, watch_operators};

#[derive(Subcommand)]
pub enum Command {
    Why(why::Why),
    Tree(tree::Tree),
    Check(check::Check),
    Plan(plan::Plan),
    Audit(audit::Audit),
    Test(test::Test),
    Eval(eval::Eval),
    Pass(pass::Pass),
    Controllers(controllers::Controllers),
    Lsp(lsp::Lsp),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        let folders = folders.clone();
        if matches!(self, Self::Test(_) | Self::Eval(_) | Self::Pass(_)) {
            watch_operators();
        }
        with_large_stack(move || match self {
            Self::Why(command) => command.run(&folders),
            Self::Tree(command) => command.run(&folders),
            Self::Check(command) => command.run(&folders),
            Self::Plan(command) => command.run(&folders),
            Self::Audit(command) => command.run(&folders),
            Self::Test(command) => command.run(&folders),
            Self::Eval(command) => command.run(&folders),
            Self::Pass(command) => command.run(&folders),
            Self::Controllers(command) => command.run(&folders),
            Self::Lsp(command) => command.run(&folders),
        })
    }
}

/// The main thread's stack is too small for what the limits allow a script.
fn with_large_stack(work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    let (work, (done, outcome)) = (Arc::new(Mutex::new(Some(work))), std::sync::mpsc::channel());
    limits::spawn("scripts", move || drop(work.lock().take().map(|work| done.send(work()))))?;
    outcome.recv().unwrap_or(Err(Failure::Exit(1)))
}

/// Writes all of the files, or none if any exists.
fn write_new(files: &[(impl AsRef<Path>, impl AsRef<str>)], remedy: &str) -> Outcome {
    if let Some((path, _)) = files.iter().find(|(path, _)| path.as_ref().symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("{} exists, so nothing was written; {remedy}", path.as_ref().display())));
    }
    for (path, text) in files.iter().map(|(path, text)| (path.as_ref(), text.as_ref())) {
        let write = || {
            path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
            std::fs::File::create_new(path)?.write_all(text.as_bytes())
        };
        write().map_err(|error| Failure::new(format!("can't write {}: {error}", path.display())))?;
        print_line(format_args!("wrote {}", clean(&path.to_string_lossy())));
    }
    Ok(())
}

fn running_daemon(folders: &Folders) -> Result<Option<Client>, Failure> {
    match Client::connect(&folders.state).and_then(|client| client.get("/version", &[]).map(|_| client)) {
        Err(ClientError::NotRunning { .. }) => Ok(None),
        client => Ok(Some(client?)),
    }
}

fn ask<T: serde::de::DeserializeOwned>(client: &Client, path: &str, query: &[(&str, &str)]) -> Result<T, Failure> {
    let answer = serde_json::to_value(client.get(path, query)?).and_then(serde_json::from_value);
    answer.map_err(|error| Failure::new(format!("the daemon is of another release, so restart it: {error}")))
}

/// One object, as `NAME`, `KIND/NAME` or `KIND NAME`.
#[derive(Args)]
struct ObjectArgs {
    /// The object, such as web or deployment/web
    #[arg(value_name = "[KIND/]NAME", num_args = 1..=2)]
    words: Vec<String>,
    /// The namespace to look in
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

impl ObjectArgs {
    fn query(&self) -> Result<[(&str, &str); 3], Failure> {
        let parts = match &self.words[..] {
            [kind, name] => Some((kind.as_str(), name.as_str())),
            [name] if !name.contains('/') => Some(("", name.as_str())),
            [both] => both.split_once('/'),
            _ => None,
        };
        let (kind, name) = parts
            .filter(|(kind, name)| !name.is_empty() && (!kind.is_empty() || self.words == [*name]))
            .ok_or_else(|| Failure::Usage("name one object, as in deployment/web".into()))?;
        Ok([("kind", kind), ("name", name), ("namespace", &self.namespace)])
    }
}
