//! `setpoint controllers eject`, `diff` and `upgrade`: a user's copies of the built-in scripts.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufReader;
use std::path::Path;

use clap::Args;
use similar::TextDiff;

use super::write_new;
use crate::cli::output::{Painter, Style, clean, clean_lines, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::nearest;
use crate::script::{EJECTED, Sources, without_mark};
use crate::store::disk::drafts;

/// Copy a built-in script and its tests into the controllers folder, where the copy takes its place
///
/// Delete the copy to get the built-in back. To change a function or two, `EXTENDS` needs no copy.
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

/// Merge this release's changes into your copies of built-in scripts
///
/// Where you and the release have changed the same lines, both versions are left in the file, and it exits with 1. A daemon
/// runs the last good version until you have chosen.
#[derive(Args)]
pub struct Upgrade {
    /// Only this one
    name: Option<String>,
}

/// In the controllers folder: each built-in as it was when its copy was made, or last upgraded.
const ORIGINALS: &str = ".ejected";
/// With no such record, a file is a copy if it shares this much with the first release's.
const LEAST_LIKENESS: f32 = 0.3;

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
        let tests = Sources::built_in(&tests).map(|text| (tests, text));
        let files = Vec::from_iter(
            [(path, text)].into_iter().chain(tests.filter(|(path, _)| !folders.controllers.join(path).exists())),
        );
        let copies = Vec::from_iter(files.iter().map(|(path, text)| (folders.controllers.join(path), marked(text))));
        write_new(&copies, "`setpoint controllers diff` shows how it differs from the built-in")?;
        files.iter().try_for_each(|(path, text)| save(&folders.controllers.join(ORIGINALS).join(path), text))
    }
}

fn marked(text: &str) -> String {
    format!(
        "{text}\n{EJECTED}{}. `setpoint controllers upgrade` brings in a later release's changes.\n",
        env!("CARGO_PKG_VERSION")
    )
}

/// Replaces a file in one step.
fn save(file: &Path, text: &str) -> Outcome {
    let (real, mode) = (file.canonicalize().unwrap_or(file.into()), file.metadata().map(|about| about.permissions()));
    let write = || {
        let draft = drafts::beside(&real);
        real.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(&draft, text)?;
        mode.into_iter().try_for_each(|mode| fs::set_permissions(&draft, mode))?;
        fs::rename(draft, &real)
    };
    write().map_err(|error| Failure::new(format!("can't write {}: {error}", file.display())))
}

/// The user's copies of built-ins, or of the one that is named: each one's path, its text and the built-in's.
fn copies(sources: &Sources, name: Option<&str>) -> Result<Vec<(String, String, &'static str)>, Failure> {
    let only = name.map(built_in).transpose()?.map(|(path, _)| path);
    let is_copy = |path: &&str| {
        sources.layers(path).is_ok_and(|all| !all.iter().any(|it| it.extends && it.path == *path))
            || sources.text(path).is_some_and(|it| it.is_err())
    };
    let mut copies = Vec::new();
    for path in sources.own_paths().filter(|path| only.as_ref().is_none_or(|only| only == path)).filter(is_copy) {
        if let Some((ours, theirs)) = Sources::built_in(path).zip(sources.text(path)) {
            let theirs = theirs.map_err(|error| Failure::Located(error.into()))?;
            copies.push((path.into(), without_mark(&theirs).into(), ours));
        }
    }
    match only {
        Some(path) if copies.is_empty() => {
            return Err(Failure::new(format!("there is no copy of {path}; `setpoint controllers eject` makes one")));
        }
        None if copies.is_empty() => eprintln!("no built-in script has a copy"),
        _ => {}
    }
    Ok(copies)
}

impl Upgrade {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (sources, mut has_conflicts) = (folders.sources()?, false);
        for (path, copy, ours) in copies(&sources, self.name.as_deref())? {
            let (record, label) =
                (folders.controllers.join(ORIGINALS).join(&path), clean(&sources.label(&path)).into_owned());
            let recorded = fs::read_to_string(&record).ok().map(|text| text.replace("\r\n", "\n"));
            let is_alike = |original: &String| TextDiff::from_lines(original, &copy).ratio() >= LEAST_LIKENESS;
            let Some(original) = recorded.or_else(|| of_first_release(&path).filter(is_alike)) else {
                print_line(format_args!("{label} is not a copy of the built-in, and stays as it is"));
                continue;
            };
            if original == ours {
                print_line(format_args!("{label} is up to date"));
                continue;
            }
            let merged = diffy::merge(&original, &copy, ours);
            save(&folders.controllers.join(&path), &marked(merged.as_ref().unwrap_or_else(|with_marks| with_marks)))?;
            save(&record, ours)?;
            has_conflicts |= merged.is_err();
            print_line(match merged {
                Ok(_) => format!("{label} has this release's changes now"),
                Err(_) => format!(
                    "{label} has conflicts, between <<<<<<< and >>>>>>>; `ours` is your change, and `theirs` this release's"
                ),
            });
        }
        if has_conflicts { Err(Failure::Exit(1)) } else { Ok(()) }
    }
}

/// That release kept no record of what it ejected. The archive is a JSON map from path to text.
fn of_first_release(path: &str) -> Option<String> {
    let archive = flate2::read::GzDecoder::new(&include_bytes!("first-release.json.gz")[..]);
    serde_json::from_reader::<_, BTreeMap<String, String>>(BufReader::new(archive)).ok()?.remove(path)
}

impl Diff {
    pub fn run(self, folders: &Folders) -> Outcome {
        let sources = folders.sources()?;
        for (path, theirs, ours) in copies(&sources, self.name.as_deref())? {
            if theirs == ours {
                eprintln!("{} is the same as the built-in", clean_lines(&sources.label(&path)));
            }
            let diff = TextDiff::from_lines(ours, &*theirs);
            let text = diff.unified_diff().header(&format!("built-in/{path}"), &sources.label(&path)).to_string();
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
