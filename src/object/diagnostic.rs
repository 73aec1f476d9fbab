//! An error in a user's file: what is wrong, where, and what to do.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    pub file: String,
    pub place: Option<Box<Place>>,
    /// Shown under the place, such as "did you mean `replicas`?".
    pub hint: Option<String>,
    /// Consequences and remedies.
    pub notes: Vec<String>,
}

/// Lines and columns count characters from 1.
#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Place {
    pub line: usize,
    pub column: usize,
    /// The line itself. Left out where it may hold a secret.
    pub text: Option<String>,
}

/// Errors make a check fail, and warnings don't.
#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Findings {
    pub fn add(&mut self, mut more: Self) {
        self.errors.append(&mut more.errors);
        self.warnings.append(&mut more.warnings);
    }

    pub fn in_order(self) -> Self {
        Self { errors: Diagnostic::in_order(self.errors), warnings: Diagnostic::in_order(self.warnings) }
    }
}

/// A longer line is cut, so that a minified file doesn't flood the log.
const LONGEST_QUOTED: usize = 160;

impl Diagnostic {
    pub fn new(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self { file: file.into(), message: message.into(), ..Self::default() }
    }

    /// Points at a place, and quotes its line from `source` if that is given.
    pub fn at(mut self, line: usize, column: usize, source: Option<&str>) -> Self {
        let text = source.and_then(|source| source.lines().nth(line.checked_sub(1)?));
        let text = text.map(|text| text.chars().take(LONGEST_QUOTED).collect());
        self.place = Some(Box::new(Place { line, column: column.max(1), text }));
        self
    }

    /// Sorted by file and place, without duplicates: a broken module breaks every script that imports it in the same way.
    pub fn in_order(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|it| (it.file.clone(), it.place.as_ref().map(|at| (at.line, at.column)), it.message.clone()));
        all.dedup();
        all
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// `manifests/web.yaml:7:3`.
    pub fn location(&self) -> String {
        match &self.place {
            Some(place) => format!("{}:{}:{}", self.file, place.line, place.column),
            None => self.file.clone(),
        }
    }

    /// The long form, with the line quoted. `Display` gives the same facts on one line.
    pub fn render(&self) -> String {
        let quoted = self.place.as_ref().and_then(|place| Some((place, place.text.as_deref()?)));
        let margin = " ".repeat(quoted.map_or(1, |(place, _)| place.line.to_string().len()));
        let mut lines = vec![format!("error: {}", self.message), format!("{margin} ┌─ {}", self.location())];
        let mut hint = self.hint.as_deref();
        if let Some((place, text)) = quoted {
            let text = text.replace('\t', " ");
            let before = (place.column - 1).min(LONGEST_QUOTED);
            let word = text.chars().skip(before).take_while(|c| c.is_alphanumeric() || "_-".contains(*c)).count();
            let marks = format!("{}{}", " ".repeat(before), "^".repeat(word.max(1)));
            lines.push(format!("{} │ {text}", place.line));
            lines.push(format!("{margin} │ {marks} {}", hint.take().unwrap_or("")));
        }
        let notes = hint.into_iter().chain(self.notes.iter().map(String::as_str));
        lines.extend(notes.map(|note| format!("{margin} = {note}")));
        lines.iter().map(|line| printable(line.trim_end())).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.location()), printable(&self.message))?;
        let mut before = &self.message;
        for more in self.hint.iter().chain(&self.notes) {
            write!(f, "{} {}", if before.ends_with('?') { "" } else { ";" }, printable(more))?;
            before = more;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

/// Control characters, and the marks that reorder the text around them.
pub fn is_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control and direction characters spelt out, so that it can't steer a terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    text.chars().map(|c| if is_command(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The candidate that `typed` was probably meant to be.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(LONGEST_QUOTED).flat_map(char::to_lowercase).collect();
    let scored = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
    scored.filter(|(distance, _)| *distance <= (typed.chars().count() / 3).max(1)).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_long_form_quotes_the_line_and_marks_the_word() {
        let error = Diagnostic::new("web.yaml", "unknown field `replica`")
            .at(2, 3, Some("spec:\n  replica: 3\n"))
            .hint("did you mean `replicas`?")
            .note("the running Deployment is unchanged");
        let expected = [
            "error: unknown field `replica`",
            "  ┌─ web.yaml:2:3",
            "2 │   replica: 3",
            "  │   ^^^^^^^ did you mean `replicas`?",
            "  = the running Deployment is unchanged",
        ];
        assert_eq!(error.render(), expected.join("\n"));
        assert!(error.to_string().ends_with("`replica`; did you mean `replicas`? the running Deployment is unchanged"));
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\nb é"), "a\\u{1b}[2J\\nb é");
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("replica", ["paused", "replicas"]), Some("replicas"));
        assert_eq!(nearest("colour", ["paused", "replicas"]), None);
    }
}
