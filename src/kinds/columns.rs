//! The columns that `get` shows, and the ways of spelling a cell that several kinds share.

use jiff::Timestamp;

use crate::object::{Object, Selector, Str, Value, time};

/// What a client is told about a column.
#[derive(Clone)]
pub struct Column {
    pub name: Str,
    /// `string`, `integer`, `number`, `boolean` or `date`.
    pub value_type: Str,
    pub format: Str,
    pub description: Str,
    /// Above zero, the column shows only with `-o wide`.
    pub priority: i64,
}

/// A column of a built-in kind, after the name that every table starts with.
#[derive(Clone, Copy)]
pub enum Cell {
    /// The text at a path, or a stand-in.
    Text(&'static str, &'static str),
    Number(&'static str),
    /// How long ago the time at a path was.
    Since(&'static str),
    Computed(fn(&Object) -> String),
    Counted(fn(&Object) -> usize),
    Timed(fn(&Object, Timestamp) -> String),
}

pub type Cells = &'static [(&'static str, Cell)];

pub const NONE: &str = "<none>";
pub const AGE: (&str, Cell) = ("Age", Cell::Since("metadata.creationTimestamp"));

impl Column {
    pub fn new(name: &str, value_type: &str, priority: i64) -> Self {
        let format = if name == "Name" { "name" } else { "" };
        Self {
            name: name.into(),
            value_type: value_type.into(),
            format: format.into(),
            description: Str::default(),
            priority,
        }
    }
}

impl Cell {
    pub fn value_type(self) -> &'static str {
        if matches!(self, Self::Number(_) | Self::Counted(_)) { "integer" } else { "string" }
    }

    pub fn of(self, object: &Object, now: Timestamp) -> Value {
        let at = |path: &str| object.at(&path.split('.').collect::<Vec<_>>());
        match self {
            Self::Text(path, otherwise) if at(path).is_empty() => otherwise.into(),
            Self::Text(path, _) => plain(at(path)).into(),
            Self::Number(path) => at(path).int().into(),
            Self::Since(path) => since(at(path), now).unwrap_or_else(|| "<unknown>".into()).into(),
            Self::Computed(text) => text(object).into(),
            Self::Counted(count) => count(object).into(),
            Self::Timed(text) => text(object, now).into(),
        }
    }
}

/// A scalar without quotes, or a list of them with commas.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Str(text) => text.to_string(),
        Value::List(items) => joined(items.iter().map(plain)),
        other => other.to_string(),
    }
}

pub fn since(time: &Value, now: Timestamp) -> Option<String> {
    time::parse(time).map(|then| time::age(now.as_second() - then.as_second()))
}

pub fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(",")
}

pub fn or(text: String, otherwise: &str) -> String {
    if text.is_empty() { otherwise.into() } else { text }
}

/// The first three, and how many more there are.
pub fn abridged(mut parts: Vec<String>) -> String {
    let more = parts.len().saturating_sub(3);
    parts.truncate(3);
    if more == 0 { joined(parts) } else { format!("{} + {more} more...", joined(parts)) }
}

/// One field of each item of a list.
pub fn plucked(list: &Value, field: &str) -> String {
    joined(list.items().iter().map(|item| plain(&item[field])))
}

pub fn selector(selector: &Value) -> String {
    or(Selector::from_value(selector).map(|selector| selector.to_string()).unwrap_or_default(), NONE)
}

pub fn labels(labels: &Value) -> String {
    or(Selector::from_labels(labels).to_string(), NONE)
}
