//! `check`'s findings, as an editor shows them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::document::{is_in_name, range_of, real, word_at};
use crate::object::Diagnostic;
use crate::sandbox::check::Checked;
use crate::script::Sources;

pub struct Finding {
    diagnostic: Diagnostic,
    is_error: bool,
    /// What to mark, for a finding that has no line.
    near: String,
}

pub fn by_file(checked: &Checked, sources: &Sources) -> BTreeMap<PathBuf, Vec<Finding>> {
    let plain = |list: &[Diagnostic], is_error| {
        list.iter()
            .cloned()
            .map(move |diagnostic| Finding { diagnostic, is_error, near: String::new() })
            .collect::<Vec<_>>()
    };
    // While a script is half written, each manifest of its kind would wait for it.
    let has_loaded = |name: &&str| checked.scripts.iter().any(|script| script.name == *name);
    let waits = checked.waiting.iter().filter(|_| sources.controllers().iter().all(has_loaded)).map(|wait| Finding {
        diagnostic: Diagnostic::new(&wait.file, format!("{}: {}", wait.object, wait.reason)),
        is_error: false,
        near: format!("kind: {}", wait.object.split('/').next().unwrap_or_default()),
    });
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for finding in
        plain(&checked.findings.errors, true).into_iter().chain(plain(&checked.findings.warnings, false)).chain(waits)
    {
        let file = Path::new(&finding.diagnostic.file);
        if !file.starts_with("built-in") && file.extension().is_some() {
            by_file.entry(real(file)).or_default().push(finding);
        }
    }
    by_file
}

impl Finding {
    pub fn placed_in(&self, text: &str) -> Json {
        let Diagnostic { message, place, hint, notes, .. } = &self.diagnostic;
        let start = place.as_ref().map_or(text.find(&self.near).unwrap_or(0), |place| {
            let line: usize = text.split_inclusive('\n').take(place.line - 1).map(str::len).sum();
            let columns = text[line..].chars().take_while(|it| *it != '\n').take(place.column - 1);
            line + columns.map(char::len_utf8).sum::<usize>()
        });
        let after_first =
            text[start..].chars().next().filter(|it| *it != '\n').map_or(start, |it| start + it.len_utf8());
        let end = word_at(text, after_first, |it| is_in_name(it) || it == '-').end;
        let lines: Vec<&str> = [message].into_iter().chain(hint).chain(notes).map(String::as_str).collect();
        let severity = if self.is_error { 1 } else { 2 };
        json!({ "range": range_of(text, start..end), "severity": severity, "source": "setpoint", "message": lines.join("\n") })
    }
}
