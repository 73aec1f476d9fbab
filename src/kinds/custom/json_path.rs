//! The JSONPath of printer columns and of `get`: fields, indexes, slices, wildcards, `..` and filters.

use crate::kinds::columns::plain;
use crate::object::Value;

#[derive(Clone)]
pub struct JsonPath(Vec<Step>);

#[derive(Clone)]
enum Step {
    Field(String),
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    Each,
    /// The value and all that is in it, at any depth.
    Descend,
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
                let bound = |text: &str| Some(text).filter(|it| !it.is_empty()).map(str::parse).transpose().ok();
                let slice = index
                    .split_once(':')
                    .and_then(|(from, to)| Some(Step::Slice(bound(from)?, bound(to.split(':').next()?)?)));
                steps.push(match index {
                    "*" | "" => Step::Each,
                    _ => slice.or(index.parse().ok().map(Step::Index)).unwrap_or_else(|| Step::Field(unquoted(index))),
                });
                rest = after;
            } else {
                let name = rest.strip_prefix('.')?;
                let ends = |(at, c): &(usize, char)| matches!(c, '.' | '[') && !name[..*at].ends_with('\\');
                let (name, after) = name.split_at(name.char_indices().find(ends).map_or(name.len(), |(at, _)| at));
                match name {
                    "" if after.starts_with('.') => steps.push(Step::Descend),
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
        self.all(root).first().copied().unwrap_or(&Value::Null)
    }

    pub fn all<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let mut found = Vec::new();
        follow(&self.0, root, &mut found);
        found
    }
}

fn follow<'a>(steps: &[Step], value: &'a Value, found: &mut Vec<&'a Value>) {
    let Some((step, rest)) = steps.split_first().filter(|_| !value.is_null()) else {
        return found.extend(Some(value).filter(|value| !value.is_null()));
    };
    let (items, count) = (value.items(), value.items().len() as i64);
    let children = items.iter().chain(value.entries().iter().map(|(_, child)| child));
    let from_start = |index: i64| if index < 0 { index + count } else { index };
    match step {
        Step::Field(name) => follow(rest, &value[name.as_str()], found),
        Step::Index(index) => {
            usize::try_from(from_start(*index)).into_iter().for_each(|at| follow(rest, &value[at], found))
        }
        Step::Slice(from, to) => {
            let [from, to] =
                [from.unwrap_or(0), to.unwrap_or(count)].map(|bound| from_start(bound).clamp(0, count) as usize);
            items[from..to.max(from)].iter().for_each(|item| follow(rest, item, found));
        }
        Step::Each => children.into_iter().for_each(|child| follow(rest, child, found)),
        Step::Descend => {
            follow(rest, value, found);
            children.into_iter().for_each(|child| follow(steps, child, found));
        }
        Step::Where(path, wanted) => {
            let passes = |it: &Value| {
                !it.is_null() && wanted.as_ref().is_none_or(|(equal, text)| (plain(it) == *text) == *equal)
            };
            children.filter(|child| passes(path.first(child))).for_each(|child| follow(rest, child, found));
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
