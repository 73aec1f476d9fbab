//! A part of a stored object, which its kind's schema describes.

use std::cmp::Ordering;
use std::rc::Rc;

use super::shape::{Shape, Sort};
use crate::kinds::{Field, Form, Kind, Schema};
use crate::object::Value;

#[derive(Clone)]
pub struct Part(Rc<Located>);

struct Located {
    /// The kind's name and `apiVersion`. Both are empty for an object of any kind.
    kind: (Rc<str>, Rc<str>),
    /// Such as `spec.containers[].image`. Empty for the whole object.
    path: String,
    schema: Schema,
}

impl Part {
    pub fn object(kind: &Kind) -> Self {
        Self::whole(&kind.name, &kind.api_version, kind.schema().clone())
    }

    /// An object of a kind that is not known, which still has its `metadata`.
    pub fn any_object() -> Self {
        Self::whole("", "", Schema::of_resource(&Value::Null))
    }

    pub fn scale() -> Self {
        Self::whole("Scale", "autoscaling/v1", Schema::builtin("autoscaling.v1.Scale").expect("it is in the table"))
    }

    fn whole(name: &str, api_version: &str, schema: Schema) -> Self {
        Self(Rc::new(Located { kind: (name.into(), api_version.into()), path: String::new(), schema }))
    }

    fn inner(&self, path: String, schema: &Schema) -> Self {
        Self(Rc::new(Located { kind: self.0.kind.clone(), path, schema: schema.clone() }))
    }

    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub fn is_object(&self) -> bool {
        self.0.path.is_empty()
    }

    pub fn kind(&self) -> &str {
        if self.is_of_any_kind() { "an object" } else { &self.0.kind.0 }
    }

    pub fn is_of_any_kind(&self) -> bool {
        self.0.kind.0.is_empty()
    }

    pub fn path(&self) -> &str {
        &self.0.path
    }

    pub fn path_to(&self, field: &str) -> String {
        if self.is_object() { field.into() } else { format!("{}.{field}", self.0.path) }
    }

    /// Empty unless it is a record.
    pub fn declared(&self) -> &[Field] {
        self.schema().declared()
    }

    /// Whether it is a record that has no fields but those that are declared.
    pub fn is_closed(&self) -> bool {
        matches!(&self.schema().form, Form::Record(record) if !record.keeps_unknown())
    }

    pub fn declared_field(&self, name: &str) -> Option<Self> {
        self.schema().field(name).map(|schema| self.inner(self.path_to(name), schema))
    }

    pub fn field(&self, name: &str) -> Shape {
        match self.declared_field(name) {
            Some(field) => Shape::of_part(field),
            None if self.schema().keeps(name) => Shape::unknown(),
            None => Shape::default(),
        }
    }

    pub fn values(&self) -> Shape {
        match &self.schema().form {
            Form::Map(_) => self.field("*"),
            Form::Record(_) => Shape::unknown(),
            _ => Shape::default(),
        }
    }

    pub fn item(&self) -> Shape {
        let inner = |schema| Shape::of_part(self.inner(format!("{}[]", self.0.path), schema));
        self.schema().items().map(inner).unwrap_or_default()
    }

    /// What a script gets when it reads this part.
    pub fn sorts(&self) -> &'static [Sort] {
        match self.schema().form {
            Form::Bool => &[Sort::Flag],
            Form::Int32 | Form::Int64 | Form::Float => &[Sort::Number],
            Form::String | Form::Bytes | Form::Time | Form::MicroTime | Form::Duration | Form::Quantity => {
                &[Sort::Text]
            }
            Form::IntOrString => &[Sort::Number, Sort::Text],
            Form::List(_) => &[Sort::List],
            Form::Map(_) | Form::Record(_) => &[Sort::Map],
            Form::Any => &[Sort::Flag, Sort::Number, Sort::Text, Sort::List, Sort::Map],
        }
    }

    /// Whether a value of this sort can be written here.
    pub fn takes(&self, sort: Sort) -> bool {
        let as_stored = if sort == Sort::Quantity { Sort::Text } else { sort };
        self.sorts().contains(&as_stored) || sort == Sort::Number && matches!(self.schema().form, Form::Quantity)
    }
}

impl Ord for Part {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.0.path, &self.0.kind).cmp(&(&other.0.path, &other.0.kind))
    }
}

impl PartialOrd for Part {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Part {}
