//! Finds the fields that could stand at a place in a script that is half written. A made-up word is put there, the line is
//! closed so that it parses, and the analysis says what that word would be a field of.

use std::ops::Range;

use super::document::line_at;
use super::topic::{Sort, Topic};
use super::workspace::Cursor;
use crate::script::compile::Compiler;
use crate::script::{analysis, define_kinds, load};

pub const PROBE: &str = "zzProbe";

/// `after` follows the made-up word, as `: ()` does a map's key.
pub fn fields(cursor: &Cursor, path: &str, word: Range<usize>, after: &str) -> Vec<Topic> {
    let (text, line) = (cursor.text, line_at(cursor.text, word.start));
    let edited = format!("{}{PROBE}{after}{}", &text[line.start..word.start], &text[word.end..line.end]);
    let closed = format!("{edited}{}", closers(&edited));
    let attempts =
        ["", ";", ",", " {}"].into_iter().flat_map(|end| [format!("{edited}{end}"), format!("{closed}{end}")]);
    let compiled = attempts.into_iter().find_map(|edited| {
        let sources = cursor
            .sources
            .with_unsaved([(path.into(), format!("{}{edited}{}", &text[..line.start], &text[line.end..]))]);
        let unit = Compiler::new(&sources, |_| false).compile(path).ok()?;
        Some((sources, unit))
    });
    let Some((sources, unit)) = compiled else { return Vec::new() };

    // A module's values are known only from the scripts that call it.
    let loaded = load(&sources, |name| unit.path.contains("lib/") || sources.path_of(name) == unit.path);
    let mut scripts: Vec<_> = loaded.into_iter().filter_map(|(_, script)| script.ok()).collect();
    scripts.retain(|script| script.unit.files().iter().any(|file| file.path == unit.path));
    let store = &cursor.checked.store;
    define_kinds(store, &scripts);
    let entries: Vec<_> = scripts.iter().map(|script| script.entry()).collect();
    let start = unit.layers.iter().rfind(|layer| layer.path == path).map_or(0, |layer| layer.start);
    let number = start + text[..line.start].matches('\n').count() + 1;
    let topic = |choice: analysis::Choice| match &choice.stored {
        Some((kind, path, schema)) => Topic::field(cursor, &choice.name, kind, path, schema),
        None => Topic::new(choice.name, Sort::Field),
    };
    analysis::choices(&entries, &unit, &store.kinds().with_metrics(), number, PROBE).into_iter().map(topic).collect()
}

/// What closes the texts and brackets that a line has left open, the innermost first.
pub fn closers(line: &str) -> String {
    let (mut open, mut characters) = (Vec::new(), line.chars().peekable());
    while let Some(character) = characters.next() {
        match (open.last().copied(), character) {
            (Some('"'), '\\') => _ = characters.next(),
            (Some(closer), _) if closer == character => _ = open.pop(),
            (Some('`'), '$') if characters.next_if_eq(&'{').is_some() => open.push('}'),
            (Some('"' | '`'), _) => {}
            (_, '/') if characters.peek() == Some(&'/') => break,
            _ => open.extend("\"`([{".find(character).map(|at| char::from(b"\"`)]}"[at]))),
        }
    }
    open.into_iter().rev().collect()
}
