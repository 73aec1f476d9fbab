//! Paths into a value: `spec.nodeName`, `metadata.labels[app.kubernetes.io/name]`,
//! `status.conditions[type=Ready].status`, `spec.containers[0].image`.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::value::NULL;
use super::{Map, SelectorError, Str, Value};

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Step {
    Key(Str),
    Position(usize),
    /// The items of a list whose field has this value.
    Having(Str, Str),
}

/// A key that meets a list is looked up in each item, so a path may lead to many values.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Path(Arc<[Step]>);

impl Path {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Calls `test` on each value that the path leads to, until one passes. A list at the end gives its items.
    pub fn any<'a>(&self, root: &'a Map, mut test: impl FnMut(&'a Value) -> bool) -> bool {
        self.walk(root, &mut |found| match found {
            Value::List(items) => items.iter().any(&mut test),
            other => test(other),
        })
    }

    pub fn for_each<'a>(&self, root: &'a Map, mut visit: impl FnMut(&'a Value)) {
        self.any(root, |found| {
            visit(found);
            false
        });
    }

    /// The first value that the path leads to, a list included, or null.
    pub fn first<'a>(&self, root: &'a Map) -> &'a Value {
        let mut first = &NULL;
        self.walk(root, &mut |found| {
            first = found;
            true
        });
        first
    }

    /// Whether the path leads to other values in `after` than in `before`.
    pub fn differs(&self, before: &Map, after: &Map) -> bool {
        let mut steps = &self.0[..];
        let (mut a, mut b) = (before, after);
        // Most changes are elsewhere, which shows as a shared node on the way down.
        while let [Step::Key(key), rest @ ..] = steps {
            match (&a[key], &b[key]) {
                (x, y) if rest.is_empty() || x.ptr_eq(y) => return x != y,
                (Value::Map(x), Value::Map(y)) => (a, b, steps) = (x, y, rest),
                _ => break,
            }
        }
        let all = |root| {
            let mut found = Vec::new();
            self.for_each(root, |value| found.push(value));
            found
        };
        all(before) != all(after)
    }

    fn walk<'a>(&self, root: &'a Map, found: &mut impl FnMut(&'a Value) -> bool) -> bool {
        matches!(&self.0[..], [Step::Key(key), rest @ ..] if descend(&root[key], rest, found))
    }
}

fn descend<'a>(value: &'a Value, steps: &[Step], found: &mut impl FnMut(&'a Value) -> bool) -> bool {
    match (steps, value) {
        (_, Value::Null) => false,
        ([], _) => found(value),
        ([Step::Key(_), ..], Value::List(items)) => items.iter().any(|item| descend(item, steps, found)),
        ([Step::Key(key), rest @ ..], _) => descend(&value[key.as_str()], rest, found),
        ([Step::Position(position), rest @ ..], _) => descend(&value[*position], rest, found),
        ([Step::Having(key, wanted), rest @ ..], _) => {
            value.items().iter().any(|item| spelt(&item[key.as_str()], wanted) && descend(item, rest, found))
        }
    }
}

/// Whether a scalar of any type prints as `text`. A selector's text has no types to compare.
pub(super) fn spelt(value: &Value, text: &str) -> bool {
    match value {
        Value::Str(own) => own == text,
        Value::Bool(flag) => text.parse() == Ok(*flag),
        Value::Int(number) => text.parse() == Ok(*number),
        _ => false,
    }
}

impl FromStr for Path {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        const MOST_REMEMBERED: usize = 256;
        const LONGEST_REMEMBERED: usize = 256;
        thread_local! {
            /// Scripts name the same few paths in every pass.
            static RECENT: RefCell<foldhash::HashMap<Box<str>, Path>> = RefCell::default();
        }
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.get(text) {
                return Ok(known.clone());
            }
            let path = Self::read(text)?;
            if recent.len() == MOST_REMEMBERED {
                recent.clear();
            }
            recent.extend((text.len() <= LONGEST_REMEMBERED).then(|| (text.into(), path.clone())));
            Ok(path)
        })
    }
}

impl Path {
    fn read(text: &str) -> Result<Self, SelectorError> {
        let fail = || SelectorError { at: text.into(), expected: "a path looks like spec.ports[name=http].port" };
        let mut steps = Vec::new();
        let mut rest = text.strip_prefix('.').unwrap_or(text);
        loop {
            let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            if key.is_empty() {
                return Err(fail());
            }
            steps.push(Step::Key(key.into()));
            rest = after;
            while let Some(opened) = rest.strip_prefix('[') {
                let (inside, after) = opened.split_once(']').ok_or_else(fail)?;
                steps.push(match (inside.parse(), inside.split_once('=')) {
                    (Ok(position), _) => Step::Position(position),
                    (_, Some((key, wanted))) => Step::Having(key.into(), wanted.into()),
                    _ => Step::Key(inside.into()),
                });
                rest = after;
            }
            if rest.is_empty() {
                return Ok(Self(steps.into()));
            }
            rest = rest.strip_prefix('.').ok_or_else(fail)?;
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, step)| match step {
            Step::Key(key) if at == 0 => write!(f, "{key}"),
            Step::Key(key) if key.is_empty() || key.contains(['.', '[']) => write!(f, "[{key}]"),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Position(position) => write!(f, "[{position}]"),
            Step::Having(key, wanted) => write!(f, "[{key}={wanted}]"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_reach_into_maps_and_lists() {
        let pod =
            map! { "labels": { "a.b/c": "x" }, "ports": [{ "name": "a", "port": 1 }, { "name": "b", "port": 2 }] };
        let all = |path: &str| {
            let mut found = Vec::new();
            path.parse::<Path>().unwrap().for_each(&pod, |value| found.push(value.to_string()));
            found.join(" ")
        };
        let paths = ["labels[a.b/c]", "ports.port", "ports[name=b].port", "ports[0].name", "ports[port=2].name", "x.y"];
        assert_eq!(paths.map(all), [r#""x""#, "1 2", "2", r#""a""#, r#""b""#, ""]);
    }

    #[test]
    fn a_path_differs_only_when_its_own_values_do() {
        let path: Path = "status.conditions[type=Ready].status".parse().unwrap();
        let with = |status: &str, at: i64| map! { "status": { "conditions": [{ "type": "Ready", "status": status, "at": at }] } };
        assert!(!path.differs(&with("True", 1), &with("True", 2)));
        assert!(path.differs(&with("True", 1), &with("False", 1)));
        assert!(path.differs(&Map::new(), &with("False", 1)));
    }
}
