//! `setpoint controllers eject` and `diff`: a user's copies of the built-in scripts.

use clap::Args;

use super::write_new;
use crate::cli::output::{Painter, Style, clean_lines, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::nearest;
use crate::script::Sources;

/// Copy a built-in script and its tests into the controllers folder, where the copy takes its place
///
/// Delete the copy to get the built-in back.
#[derive(Args)]
#[command(after_help = "Examples:\n  setpoint controllers eject deployment\n  setpoint controllers eject lib/pods")]
pub struct Eject {
    /// A controller's name, or lib/NAME for a shared module
    name: String,
}

/// Show how copies of built-in scripts differ from the built-ins of this release
#[derive(Args)]
pub struct Diff {
    /// Only this one
    name: Option<String>,
}

/// The path and text of the built-in that a user named.
fn built_in(name: &str) -> Result<(String, &'static str), Failure> {
    let name = name.trim_end_matches(".rhai").to_lowercase();
    let path = format!("{name}.rhai");
    Sources::built_in(&path).map(|text| (path, text)).ok_or_else(|| {
        let all = Sources::default();
        let meant = nearest(&name, all.paths().into_iter().map(|path| path.trim_end_matches(".rhai")));
        let hint = meant.map_or("`setpoint controllers list` names them".into(), |it| format!("did you mean {it}?"));
        Failure::new(format!("there is no built-in script {name:?}; {hint}"))
    })
}

impl Eject {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (path, text) = built_in(&self.name)?;
        let tests = path.replace(".rhai", ".test.rhai");
        let tests = Sources::built_in(&tests).map(|text| (folders.controllers.join(tests), text));
        let files =
            [(folders.controllers.join(path), text)].into_iter().chain(tests.filter(|(path, _)| !path.exists()));
        write_new(&files.collect::<Vec<_>>(), "`setpoint controllers diff` shows how it differs from the built-in")
    }
}

impl Diff {
    pub fn run(self, folders: &Folders) -> Outcome {
        let sources = folders.sources()?;
        let only = self.name.as_deref().map(built_in).transpose()?.map(|(path, _)| path);
        let chosen = sources.own_paths().filter(|path| only.as_ref().is_none_or(|only| only == path));
        let copies: Vec<_> = chosen.filter_map(|path| Some((path, Sources::built_in(path)?))).collect();
        match only {
            Some(path) if copies.is_empty() => {
                return Err(Failure::new(format!(
                    "there is no copy of {path}; `setpoint controllers eject` makes one"
                )));
            }
            None if copies.is_empty() => eprintln!("no built-in script has a copy"),
            _ => {}
        }
        for (path, ours) in copies {
            let Some(theirs) = sources.text(path).transpose().map_err(|error| Failure::Located(error.into()))? else {
                continue;
            };
            if theirs == ours {
                eprintln!("{} is the same as the built-in", clean_lines(&sources.label(path)));
            }
            let diff = similar::TextDiff::from_lines(ours, &*theirs);
            let text = diff.unified_diff().header(&format!("built-in/{path}"), &sources.label(path)).to_string();
            clean_lines(&text).lines().for_each(print_coloured);
        }
        Ok(())
    }
}

fn print_coloured(line: &str) {
    let style =
        [('+', Style::Green), ('-', Style::Red), ('@', Style::Cyan)].into_iter().find(|it| line.starts_with(it.0));
    print_line(style.map_or(line.into(), |(_, style)| Painter::stdout().paint(style, line)));
}
