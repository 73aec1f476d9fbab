//! A JSON-like value whose clones share their contents. A change copies only the nodes above it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Index};
use std::sync::Arc;

use super::{Map, Str, work};

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Str),
    List(List),
    Map(Map),
}

pub(super) static NULL: Value = Value::Null;

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether this is null, or an empty string, list or map.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Str(text) => text.is_empty(),
            Self::List(list) => list.is_empty(),
            Self::Map(map) => map.is_empty(),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => false,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// Any number, whole or not.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Str::as_str)
    }

    pub fn as_text(&self) -> Option<&Str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&List> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    // The next six give their type's zero value for a missing field or one of another type.

    pub fn is_true(&self) -> bool {
        self.as_bool().unwrap_or(false)
    }

    pub fn int(&self) -> i64 {
        self.as_int().unwrap_or(0)
    }

    pub fn str(&self) -> &str {
        self.as_str().unwrap_or("")
    }

    pub fn text(&self) -> Str {
        self.as_text().cloned().unwrap_or_default()
    }

    pub fn items(&self) -> &[Value] {
        self.as_list().map_or(&[], |list| list)
    }

    pub fn entries(&self) -> &[(Str, Value)] {
        self.as_map().map_or(&[], Map::entries)
    }

    /// The first item of a list whose `key` is `wanted`, as in `conditions.item_with("type", "Ready")`; else null.
    pub fn item_with(&self, key: &str, wanted: &str) -> &Value {
        self.items().iter().find(|item| item[key] == wanted).unwrap_or(&NULL)
    }

    /// This value as a map to change. Anything else is replaced by an empty map.
    pub fn map_mut(&mut self) -> &mut Map {
        if self.as_map().is_none() {
            *self = Self::Map(Map::new());
        }
        let Self::Map(map) = self else { unreachable!("it was just made a map") };
        map
    }

    /// This value as a list to change. Anything else is replaced by an empty list.
    pub fn list_mut(&mut self) -> &mut Vec<Value> {
        if self.as_list().is_none() {
            *self = Self::List(List::default());
        }
        let Self::List(list) = self else { unreachable!("it was just made a list") };
        list.to_mut()
    }

    /// Equality that never looks inside a map or list: true proves that nothing changed, false proves nothing.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Map(a), Self::Map(b)) => a.ptr_eq(b),
            (Self::List(a), Self::List(b)) => a.ptr_eq(b),
            _ => self == other,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) => "integer",
            Self::Float(_) => "number",
            Self::Str(_) => "string",
            Self::List(_) => "list",
            Self::Map(_) => "map",
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        work::count(1);
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Int(_) | Self::Float(_), Self::Int(_) | Self::Float(_)) => self.as_float() == other.as_float(),
            _ => false,
        }
    }
}

/// Every reader refuses NaN, so each value equals itself.
impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(0),
            Self::Bool(flag) => flag.hash(state),
            Self::Int(number) => (*number as f64 as i64).hash(state),
            // A whole number equals the integer, and so must hash as that does.
            Self::Float(number) if number.fract() == 0.0 => (*number as i64).hash(state),
            Self::Float(number) => number.to_bits().hash(state),
            Self::Str(text) => text.hash(state),
            Self::List(list) => list[..].hash(state),
            Self::Map(map) => map.entries().hash(state),
        }
    }
}

impl PartialEq<str> for Value {
    fn eq(&self, other: &str) -> bool {
        work::count(1);
        self.as_str() == Some(other)
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, other: &&str) -> bool {
        work::count(1);
        self.as_str() == Some(other)
    }
}

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        self.as_map().map_or(&NULL, |map| &map[key])
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        self.items().get(position).unwrap_or(&NULL)
    }
}

/// Compact JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&super::json::to_string(self))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! value_from {
    ($($source:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($it: $source) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool => |flag| Self::Bool(flag);
    i64 => |number| Self::Int(number);
    i32 => |number| Self::Int(number.into());
    u32 => |number| Self::Int(number.into());
    u16 => |number| Self::Int(number.into());
    u64 => |number| i64::try_from(number).map_or(Self::Float(number as f64), Self::Int);
    usize => |number| Self::from(number as u64);
    f64 => |number| if number.is_finite() { Self::Float(number) } else { Self::Null };
    &str => |text| Self::Str(text.into());
    String => |text| Self::Str(text.into());
    &String => |text| Self::Str(text.into());
    Str => |text| Self::Str(text);
    &Str => |text| Self::Str(text.clone());
    List => |list| Self::List(list);
    Map => |map| Self::Map(map);
    &Map => |map| Self::Map(map.clone());
    &Value => |value| value.clone();
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect::<Vec<_>>().into())
    }
}

#[derive(Clone, Default, Debug, Eq)]
pub struct List(pub(super) Arc<Vec<Value>>);

impl List {
    pub fn to_mut(&mut self) -> &mut Vec<Value> {
        Arc::make_mut(&mut self.0)
    }

    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other) || self[..] == other[..]
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(items))
    }
}
