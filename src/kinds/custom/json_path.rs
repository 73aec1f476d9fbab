//! The JSONPath of printer columns: fields, indexes, wildcards and filters. A column shows the first match.

use crate::kinds::columns::plain;
use crate::object::Value;

pub struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    Index(i64),
    Each,
    /// The items where the path leads to this text (or to another, if the flag is false), or just to something.
    Where(JsonPath, Option<(bool, String)>),
}

fn unquoted(text: &str) -> String {
    text.trim().trim_matches(['"', '\'']).into()
}

impl JsonPath {
    pub fn parse(mut rest: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some(filter) = rest.strip_prefix("[?(@") {
                let (test, after) = filter.split_once(")]")?;
                let comparison = [("==", true), ("!=", false)]
                    .into_iter()
                    .find_map(|(sign, equal)| Some((test.split_once(sign)?, equal)));
                let (path, wanted) =
                    comparison.map_or((test, None), |((path, text), equal)| (path, Some((equal, unquoted(text)))));
                steps.push(Step::Where(Self::parse(path.trim())?, wanted));
                rest = after;
            } else if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                steps.push(match index.split(':').next()? {
                    "*" | "" => Step::Each,
                    first => first.parse().map_or_else(|_| Step::Field(unquoted(index)), Step::Index),
                });
                rest = after;
            } else {
                let name = rest.strip_prefix('.')?;
                let ends = |(at, c): &(usize, char)| matches!(c, '.' | '[') && !name[..*at].ends_with('\\');
                let (name, after) = name.split_at(name.char_indices().find(ends).map_or(name.len(), |(at, _)| at));
                match name {
                    "" => {}
                    "*" => steps.push(Step::Each),
                    _ => steps.push(Step::Field(name.replace('\\', ""))),
                }
                rest = after;
            }
        }
        Some(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Value) -> &'a Value {
        follow(&self.0, root).unwrap_or(&Value::Null)
    }
}

fn follow<'a>(steps: &[Step], value: &'a Value) -> Option<&'a Value> {
    if value.is_null() {
        return None;
    }
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let children = value.items().iter().chain(value.entries().iter().map(|(_, child)| child));
    match step {
        Step::Field(name) => follow(rest, &value[name.as_str()]),
        Step::Index(index) => {
            let from_start = if *index < 0 { index + value.items().len() as i64 } else { *index };
            follow(rest, &value[usize::try_from(from_start).ok()?])
        }
        Step::Each => children.into_iter().find_map(|child| follow(rest, child)),
        Step::Where(path, wanted) => {
            let passes = |found: &Value| wanted.as_ref().is_none_or(|(equal, text)| (plain(found) == *text) == *equal);
            children.filter(|child| follow(&path.0, child).is_some_and(passes)).find_map(|child| follow(rest, child))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_its_first_match() {
        let root = value!({ "a.b": 1, "list": [{ "type": "A", "n": 2 }, { "type": "B", "n": 3, "extra": true }] });
        let cases = [
            (r".a\.b", 1),
            ("['a.b']", 1),
            (".list[*].n", 2),
            (".list[-1].n", 3),
            (r#".list[?(@.type=="B")].n"#, 3),
            (".list[?(@.type != 'B')].n", 2),
            (".list[?(@.extra)].n", 3),
            (".list[7].n", 0),
        ];
        for (path, wanted) in cases {
            assert_eq!(JsonPath::parse(path).unwrap().first(&root).int(), wanted, "{path}");
        }
    }
}
