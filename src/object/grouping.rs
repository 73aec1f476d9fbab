//! Folds the diagnostics of one cause into one, so that a mistake that a hundred files share takes a few lines.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::Diagnostic;

/// Fewer than this are quicker to read than to sum up.
const SMALLEST_GROUP: usize = 3;
const FILES_NAMED: usize = 3;

/// The message without what tells one object from another: names in quotes, `Kind/name`, paths and places in lists.
fn cause(diagnostic: &Diagnostic) -> String {
    static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(`[^`\[]*`)|\w+ "[^"]*"|"[^"]*"|\[\d+\]|[^ `]+/[^ `]+( in [a-z0-9-]+\b([: ]))?"#)
            .expect("a valid pattern")
    });
    let hint = diagnostic.hint.as_deref().unwrap_or_default();
    [diagnostic.message.as_str(), hint]
        .map(|text| PARTICULARS.replace_all(text, "$1$3").replace([' ', ':'], ""))
        .join("\n")
}

impl Diagnostic {
    /// In order of first appearance. The first of each cause stands for the others, with a note of how many and where.
    pub fn grouped<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::<Vec<&Self>>::new(), HashMap::default());
        let all: Vec<_> = all.into_iter().collect();
        if all.len() < SMALLEST_GROUP {
            return all.into_iter().cloned().collect();
        }
        for diagnostic in all {
            let place = *places.entry(cause(diagnostic)).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(diagnostic);
        }
        let shown = |group: Vec<&Self>| match group.len() {
            0..SMALLEST_GROUP => group.into_iter().cloned().collect(),
            _ => vec![group[0].clone().note(summary(&group[1..]))],
        };
        groups.into_iter().flat_map(shown).collect()
    }
}

fn summary(others: &[&Diagnostic]) -> String {
    let places: Vec<_> = others.iter().take(FILES_NAMED).map(|other| other.location()).collect();
    let rest = if others.len() > FILES_NAMED { " and elsewhere; `-o json` has them all" } else { "" };
    format!("{} more like this, at {}{rest}", others.len(), places.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_that_differ_only_in_their_object_are_one() {
        let messages = [
            "missing field `spec.selector` in Deployment \"a\"",
            "missing field `spec.selector` in StatefulSet \"b\"",
            "missing field `spec.selector` in Deployment \"c\"",
            "missing field `spec.template` in Deployment \"c\"",
            "Service/a is defined in both m/a.yaml and m/b.yaml",
            "Secret/b in shop is defined in both m/c.yaml and m/d/e.yaml",
            "Secret/c in web is defined in both m/c.yaml and m/d/e.yaml",
            "Site/a: nothing defines `Site` in `a.b/v1` yet",
            "Site/b in shop: nothing defines `Site` in `a.b/v1` yet",
            "Site/c: nothing defines `Site` in `a.b/v1` yet",
            "Zone/c: nothing defines `Zone` in `a.b/v1` yet",
        ];
        let all = messages.map(|message| Diagnostic::new("f.yaml", message));
        let shown: Vec<_> = Diagnostic::grouped(&all).into_iter().map(|it| (it.message, it.notes.len())).collect();
        assert_eq!(
            shown,
            [(0, 1), (3, 0), (4, 1), (7, 1), (10, 0)].map(|(at, notes)| (messages[at].to_owned(), notes))
        );
    }
}
