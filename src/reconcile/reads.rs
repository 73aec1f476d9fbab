//! Says what a pass has read, in the words of whoever asks `why`.

use std::collections::BTreeMap;

use crate::object::{Filter, KindId, Test, Value};
use crate::script::pass::{all_rules, failing_passes};
use crate::sensors::Topic;
use crate::store::Query;

const MOST_LINES: usize = 20;
/// A read of more kinds than this at once was one of `"*"`.
const MOST_KINDS: usize = 8;

pub fn describe<'a>(queries: impl Iterator<Item = &'a Query>, topics: impl Iterator<Item = &'a Topic>) -> Vec<String> {
    let (mut lines, mut kinds_by_scope) =
        (Vec::from_iter(topics.map(Topic::to_string)), BTreeMap::<String, Vec<KindId>>::new());
    for query in queries {
        match query.name {
            _ if *query == all_rules() => lines.push("the rules, one of which refused a write".into()),
            _ if *query == failing_passes() => lines.push("which passes fail".into()),
            Some(_) => lines.push(query.to_string()),
            None => kinds_by_scope.entry(scope(query)).or_default().push(query.kind),
        }
    }
    for (scope, mut kinds) in kinds_by_scope {
        kinds.sort();
        kinds.dedup();
        match kinds.len() {
            0..=MOST_KINDS => lines.extend(kinds.iter().map(|kind| format!("every {kind}{scope}"))),
            _ => lines.push(format!("every object{scope}")),
        }
    }
    lines.sort();
    lines.dedup();
    if lines.len() > MOST_LINES {
        // A thousand single objects would otherwise crowd out the lists.
        lines.sort_by_key(|line| !line.starts_with("every "));
        let more = format!("and {} more", lines.len() - MOST_LINES);
        lines.splice(MOST_LINES.., [more]);
    }
    lines
}

/// What narrows a list. How a script sorts its own dependents into groups is of no interest.
fn scope(query: &Query) -> String {
    if query.owner.is_some() {
        return " that it owns".into();
    }
    let (mut fields, mut is_orphan) = (Filter::default(), false);
    for (path, test) in &query.fields.0 {
        match path.to_string() {
            name if name.starts_with("metadata.ownerReferences") => {
                is_orphan |= *test == Test::Among(vec![Value::Null])
            }
            name if name == "metadata.deletionTimestamp" => {}
            _ => fields.0.push((path.clone(), test.clone())),
        }
    }
    let whole = Query { fields, ..query.clone() }.to_string();
    let scope = whole.strip_prefix(&format!("every {}", query.kind)).unwrap_or_default();
    format!("{scope}{}", if is_orphan { " that has no owner" } else { "" })
}
