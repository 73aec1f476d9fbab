//! The cursor that validation rules are written with. It tracks its field path, and formats that only for an error.
//!
//! A check accepts a value that is not set, so whatever must be there says `required()` first.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, RangeInclusive};

use super::names::Syntax;
use crate::object::{FieldError, Problem, Quantity, Value};

/// More would only bury the first ones, and a huge body could make millions.
const MOST_ERRORS: usize = 100;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Field(&'a str),
    Key(&'a str),
    Index(usize),
}

/// A path such as `spec.ports[0]`, as a linked list on the stack.
#[derive(Clone, Copy)]
pub struct FieldPath<'a>(Option<(&'a FieldPath<'a>, Step<'a>)>);

impl<'a> FieldPath<'a> {
    pub const ROOT: Self = Self(None);

    pub fn to(&'a self, step: Step<'a>) -> Self {
        Self(Some((self, step)))
    }
}

impl fmt::Display for FieldPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            None => Ok(()),
            Some((FieldPath(None), Step::Field(name))) => f.write_str(name),
            Some((parent, Step::Field(name))) => write!(f, "{parent}.{name}"),
            Some((parent, Step::Key(key))) => write!(f, "{parent}[{key}]"),
            Some((parent, Step::Index(index))) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// A value in an object, with the value in the same place before this write.
#[derive(Clone, Copy)]
pub struct Cursor<'v, 'p> {
    pub value: &'v Value,
    /// Null on a create, and where the old object had nothing.
    pub old: &'v Value,
    /// Whether there is an old object at all.
    pub is_update: bool,
    field_path: FieldPath<'p>,
    errors: &'p RefCell<Vec<FieldError>>,
}

/// Runs `rules` on a whole object.
pub fn check(new: &Value, old: &Value, rules: impl FnOnce(&Cursor)) -> Vec<FieldError> {
    let errors = RefCell::default();
    rules(&Cursor { value: new, old, is_update: !old.is_null(), field_path: FieldPath::ROOT, errors: &errors });
    errors.into_inner()
}

impl Deref for Cursor<'_, '_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value
    }
}

impl<'v> Cursor<'v, '_> {
    fn step<'q>(&'q self, step: Step<'q>, value: &'v Value, old: &'v Value) -> Cursor<'v, 'q> {
        Cursor { value, old, is_update: self.is_update, field_path: self.field_path.to(step), errors: self.errors }
    }

    pub fn field<'q>(&'q self, name: &'q str) -> Cursor<'v, 'q> {
        self.step(Step::Field(name), &self.value[name], &self.old[name])
    }

    /// Follows a path such as `strategy.type`.
    pub fn at<'q>(&'q self, path: &'q str) -> Cursor<'v, 'q> {
        if self.value.is_null() && self.old.is_null() {
            return self.step(Step::Field(path), self.value, self.old);
        }
        let (value, old) = path.split('.').fold((self.value, self.old), |(new, old), key| (&new[key], &old[key]));
        self.step(Step::Field(path), value, old)
    }

    pub fn key<'q>(&'q self, key: &'q str) -> Cursor<'v, 'q> {
        self.step(Step::Key(key), &self.value[key], &self.old[key])
    }

    /// The value at `path`, if there is one.
    pub fn given<'q>(&'q self, path: &'q str) -> Option<Cursor<'v, 'q>> {
        Some(self.at(path)).filter(Cursor::is_set)
    }

    /// The items of this list.
    pub fn each(&self) -> impl Iterator<Item = Cursor<'v, '_>> {
        self.value.items().iter().enumerate().map(|(index, item)| self.step(Step::Index(index), item, &self.old[index]))
    }

    /// The entries of this map.
    pub fn pairs(&self) -> impl Iterator<Item = (&'v str, Cursor<'v, '_>)> {
        self.value
            .entries()
            .iter()
            .map(|(key, value)| (key.as_str(), self.step(Step::Key(key), value, &self.old[key.as_str()])))
    }

    /// A cursor that checks these values, and reports errors at this path.
    pub fn with<'w>(&self, value: &'w Value, old: &'w Value) -> Cursor<'w, '_> {
        Cursor { value, old, is_update: self.is_update, field_path: self.field_path, errors: self.errors }
    }

    pub fn str(&self) -> &'v str {
        self.value.str()
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Whether this write gives it another value. What it leaves alone was checked before.
    pub fn changed(&self) -> bool {
        self.value != self.old
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.borrow().is_empty()
    }

    pub fn report(&self, problem: Problem, detail: impl fmt::Display) {
        let mut errors = self.errors.borrow_mut();
        if errors.len() < MOST_ERRORS {
            errors.push(FieldError::new(self.field_path, problem, detail.to_string()));
        }
    }

    /// Quotes the value if it is a scalar, so this is not for a Secret's data.
    pub fn invalid(&self, why: impl fmt::Display) {
        match self.value {
            Value::Null | Value::List(_) | Value::Map(_) => self.report(Problem::Invalid, why),
            scalar => self.report(Problem::Invalid, format_args!("{:.80}: {why}", scalar.to_string())),
        }
    }

    pub fn ensure(&self, holds: bool, why: &str) -> &Self {
        if !holds {
            self.invalid(why);
        }
        self
    }

    pub fn required(&self) -> &Self {
        self.required_if(true, "")
    }

    /// An empty string or list counts as missing.
    pub fn required_if(&self, condition: bool, why: &str) -> &Self {
        if condition && self.is_empty() && self.as_map().is_none() {
            self.report(Problem::Required, why);
        }
        self
    }

    pub fn forbidden_if(&self, condition: bool, why: &str) -> &Self {
        if condition && self.is_set() {
            self.report(Problem::Forbidden, why);
        }
        self
    }

    /// Required when `wanted`, and forbidden otherwise. `when` completes "only when …".
    pub fn exactly_when(&self, wanted: bool, when: &str) -> &Self {
        if wanted && self.is_empty() && self.as_map().is_none() {
            self.report(Problem::Required, format_args!("needed when {when}"));
        } else if !wanted && self.is_set() {
            self.report(Problem::Forbidden, format_args!("allowed only when {when}"));
        }
        self
    }

    pub fn immutable(&self) -> &Self {
        if self.is_update && self.changed() {
            self.report(Problem::Immutable, "field is immutable");
        }
        self
    }

    /// It may be set later, but not changed again.
    pub fn set_once(&self) -> &Self {
        if self.old.is_null() { self } else { self.immutable() }
    }

    /// Every field of this map but those named is immutable.
    pub fn immutable_except(&self, mutable: &[&str]) {
        if self.is_update {
            let dropped = self.old.entries().iter().filter(|(key, _)| self.value[key.as_str()].is_null());
            for (key, _) in self.entries().iter().chain(dropped).filter(|(key, _)| !mutable.contains(&key.as_str())) {
                self.field(key).immutable();
            }
        }
    }

    pub fn syntax(&self, syntax: Syntax) -> &Self {
        if let Some(Err(why)) = self.as_str().map(syntax) {
            self.invalid(why);
        }
        self
    }

    /// As `syntax`, where an empty string means "none".
    pub fn syntax_if_any(&self, syntax: Syntax) -> &Self {
        if self.is_empty() { self } else { self.syntax(syntax) }
    }

    /// Required, and in this syntax.
    pub fn needs(&self, syntax: Syntax) -> &Self {
        self.required().syntax_if_any(syntax)
    }

    /// Checks each string of this list.
    pub fn all(&self, syntax: Syntax) -> &Self {
        for item in self.each() {
            item.syntax(syntax);
        }
        self
    }

    pub fn one_of(&self, allowed: &[&str]) -> &Self {
        if self.as_str().is_some_and(|text| !allowed.contains(&text)) {
            let allowed: Vec<String> = allowed.iter().map(|text| format!("{text:?}")).collect();
            let detail = format!("{:.80}: supported values: {}", self.value.to_string(), allowed.join(", "));
            self.report(Problem::NotSupported, detail);
        }
        self
    }

    pub fn at_least(&self, least: i64) -> &Self {
        if self.as_int().is_some_and(|number| number < least) {
            self.invalid(format_args!("must be at least {least}"));
        }
        self
    }

    pub fn within(&self, range: RangeInclusive<i64>) -> &Self {
        if self.as_int().is_some_and(|number| !range.contains(&number)) {
            self.invalid(format_args!("must be between {} and {}", range.start(), range.end()));
        }
        self
    }

    /// At most this many bytes of a string, or items of a list.
    pub fn at_most(&self, most: usize) -> &Self {
        if self.str().len() > most {
            self.report(Problem::TooLong, format_args!("may have at most {most} bytes"));
        } else if self.items().len() > most {
            self.report(Problem::TooMany, format_args!("may have at most {most} items"));
        }
        self
    }

    pub fn quantity(&self) -> Quantity {
        Quantity::or_zero(self.value)
    }

    /// Exactly one of these fields is set.
    pub fn one_field_of(&self, names: &[&str]) -> &Self {
        match names.iter().filter(|name| !self.value[**name].is_null()).count() {
            0 => self.report(Problem::Required, format_args!("needs one of {}", names.join(", "))),
            1 => {}
            _ => self.report(Problem::Forbidden, format_args!("may have only one of {}", names.join(", "))),
        }
        self
    }

    /// No two items of this list agree in all of `keys`, or are equal if there are none. Items that lack every key pass.
    pub fn unique(&self, keys: &[&str]) -> &Self {
        if self.items().len() < 2 {
            return self;
        }
        let mut seen = foldhash::HashSet::default();
        for item in self.each() {
            let value = item.value;
            let identity: Vec<&Value> =
                if keys.is_empty() { vec![value] } else { keys.iter().map(|key| &value[*key]).collect() };
            if identity.iter().any(|part| !part.is_null()) && !seen.insert(identity) {
                let place = if let [key] = keys { item.field(key) } else { item };
                let shown = if keys.len() > 1 { format!("the same {}", keys.join(" and ")) } else { place.to_string() };
                place.report(Problem::Duplicate, format_args!("{shown:.80}"));
            }
        }
        self
    }
}
