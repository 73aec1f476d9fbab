//! What is known about a value without running the script.

use std::collections::{BTreeMap, BTreeSet};

use rhai::{Dynamic, FnPtr};

use crate::object::Value;
use crate::script::value::to_value;

/// Enough for an object's metadata inside a map of objects, and it keeps shapes small.
const DEEPEST_FIELD: usize = 4;

/// All that a value may be, taken together. A list is not told from its items.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub texts: BTreeSet<String>,
    pub fields: BTreeMap<String, Shape>,
    pub functions: BTreeSet<Function>,
    /// It may have fields besides these, as an object from the store has.
    pub has_more: bool,
    /// It may be anything at all.
    pub is_unknown: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    /// The path of the file that defines it.
    pub file: String,
    pub name: String,
    /// Its first arguments, which for a closure are the variables that it captured.
    pub bound: Vec<Shape>,
}

impl Shape {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    pub fn text(text: &str) -> Self {
        Self { texts: [text.to_owned()].into(), ..Self::default() }
    }

    pub fn function(file: &str, name: &str) -> Self {
        Self {
            functions: [Function { file: file.into(), name: name.into(), bound: Vec::new() }].into(),
            ..Self::default()
        }
    }

    pub fn map<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, shape)| (name.to_owned(), shape.cut(DEEPEST_FIELD)));
        Self { fields: fields.collect(), ..Self::default() }
    }

    /// An object from the store.
    pub fn stored(kind: Self, api_version: Self) -> Self {
        Self { has_more: true, ..Self::map([("kind", kind), ("apiVersion", api_version)]) }
    }

    pub fn of_constant(file: &str, constant: &Dynamic) -> Self {
        if let Some(pointer) = constant.read_lock::<FnPtr>() {
            Self::function(file, pointer.fn_name())
        } else if let Some(items) = constant.read_lock::<rhai::Array>() {
            items.iter().map(|item| Self::of_constant(file, item)).collect()
        } else if let Some(map) = constant.read_lock::<rhai::Map>() {
            Self::map(map.iter().map(|(name, value)| (name.as_str(), Self::of_constant(file, value))))
        } else {
            to_value(constant).map_or_else(|_| Self::unknown(), |value| Self::of_value(&value))
        }
    }

    fn of_value(value: &Value) -> Self {
        let fields = Self::map(value.entries().iter().map(|(name, value)| (name.as_str(), Self::of_value(value))));
        value.items().iter().map(Self::of_value).chain(value.as_str().map(Self::text)).chain([fields]).collect()
    }

    fn cut(mut self, depth: usize) -> Self {
        self.has_more |= depth == 0 && !self.fields.is_empty();
        let kept = self.fields.into_iter().filter(|_| depth > 0).map(|(name, shape)| (name, shape.cut(depth - 1)));
        Self { fields: kept.collect(), ..self }
    }

    pub fn join(&mut self, other: Self) {
        self.texts.extend(other.texts);
        self.functions.extend(other.functions);
        self.has_more |= other.has_more;
        self.is_unknown |= other.is_unknown;
        for (name, shape) in other.fields {
            self.fields.entry(name).or_default().join(shape);
        }
    }

    pub fn field(&self, name: &str) -> Self {
        let mut found = self.fields.get(name).cloned().unwrap_or(Self { is_unknown: self.has_more, ..Self::default() });
        found.is_unknown |= self.is_unknown;
        found
    }

    /// What indexing gives: an item for a number, the fields that a text names, and otherwise any of those.
    pub fn part(&self, index: &Self) -> Self {
        match index {
            _ if *index == Self::default() => self.clone(),
            Self { is_unknown: false, texts, .. } if !texts.is_empty() => {
                texts.iter().map(|name| self.field(name)).collect()
            }
            _ => self.any_part(),
        }
    }

    pub fn any_part(&self) -> Self {
        self.fields.values().filter(|_| !self.has_more).chain([self]).cloned().collect()
    }

    /// What is at any of these dotted paths.
    pub fn at(&self, paths: &Self) -> Self {
        let follow = |path: &String| path.split('.').fold(self.clone(), |shape, name| shape.field(name));
        paths.texts.iter().map(follow).chain(paths.is_unknown.then(Self::unknown)).collect()
    }
}

impl FromIterator<Self> for Shape {
    fn from_iter<I: IntoIterator<Item = Self>>(shapes: I) -> Self {
        let mut all = Self::default();
        shapes.into_iter().for_each(|shape| all.join(shape));
        all
    }
}
