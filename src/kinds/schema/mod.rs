//! The structure of a kind's objects: from the generated table for built-in kinds, from OpenAPI for defined ones.

pub mod cel;
mod conform;
mod constraints;
mod describe;
mod expression;
mod fill;
mod formats;
mod functions;
mod open_api;
mod pattern;
mod references;
mod table;
mod url;

use std::sync::Arc;

pub use conform::{Findings, conform};
use constraints::Constraints;
pub use expression::check_expression;
pub use fill::fill;
pub use pattern::compile_pattern;
pub(super) use table::is_field_name;

use crate::object::{ListRule, Map, Shape, Str, Value};

#[derive(Clone)]
pub struct Schema {
    pub form: Form,
    /// Server-side apply replaces this map or record whole.
    atomic: bool,
    /// Null where there is none.
    default: Value,
    /// Every part of a definition's schema has these, and no built-in type does.
    constraints: Option<Arc<Constraints>>,
}

#[derive(Clone)]
pub enum Form {
    Any,
    Bool,
    Int32,
    Int64,
    Float,
    String,
    /// Base64 text.
    Bytes,
    Time,
    MicroTime,
    Duration,
    Quantity,
    IntOrString,
    List(Arc<ListForm>),
    /// Any keys, with values of one schema.
    Map(Arc<Schema>),
    Record(Record),
}

#[derive(Clone)]
pub struct ListForm {
    pub items: Schema,
    /// Whether a strategic merge patch merges it, by `merge_key` if the items are maps.
    pub merges: bool,
    pub merge_key: Option<Str>,
    /// The fields that tell items apart for server-side apply.
    pub keys: Vec<Str>,
    pub set: bool,
}

/// A map whose keys are known.
#[derive(Clone)]
pub enum Record {
    Builtin(&'static table::Entry),
    CustomVersions(Arc<Fields>),
}

/// Fills in the defaults of one built-in type.
pub type Defaulter = fn(&mut Map);

pub struct Fields {
    /// Sorted by name.
    named: Vec<Field>,
    /// As protobuf has them, with inlined structs not flattened.
    wire: Vec<Field>,
    /// The fields that Go never omits, with the zero value that a stored record gets if its writer left one out.
    implied: Vec<(Str, Value)>,
    defaulter: Option<Defaulter>,
    keeps_unknown: bool,
}

#[derive(Clone)]
pub struct Field {
    /// Empty for a protobuf message whose fields JSON shows in its parent.
    pub name: Str,
    pub schema: Schema,
    pub number: u32,
    /// Whether it is a pointer in Go, so that `0`, `false` or `""` is kept and not read as unset.
    pub pointer: bool,
    pub omit_empty: bool,
    pub required: bool,
    pub retain_keys: bool,
}

impl Schema {
    fn of(form: Form) -> Self {
        Self { form, atomic: false, default: Value::Null, constraints: None }
    }

    /// A built-in type, such as `core.v1.PodSpec` or `meta.v1.DeleteOptions`.
    pub fn builtin(name: &str) -> Option<Self> {
        table::schema(name)
    }

    /// The schema of a record's field or a map's value.
    pub fn field(&self, key: &str) -> Option<&Schema> {
        match &self.form {
            Form::Record(record) => record.field(key).map(|field| &field.schema),
            Form::Map(values) => Some(values),
            _ => None,
        }
    }

    /// A record's fields. Empty for anything else.
    pub fn declared(&self) -> &[Field] {
        if let Form::Record(record) = &self.form { record.fields() } else { &[] }
    }

    /// Whether a record in it, at any depth, declares this field. Built-in types are not looked into.
    pub(super) fn defines_field(&self, name: &str) -> bool {
        let has = |field: &Field| field.name == name || field.schema.defines_field(name);
        match &self.form {
            Form::Record(Record::CustomVersions(fields)) => fields.named.iter().any(has),
            Form::Map(values) => values.defines_field(name),
            Form::List(list) => list.items.defines_field(name),
            _ => false,
        }
    }

    pub fn items(&self) -> Option<&Schema> {
        self.list().map(|list| &list.items)
    }

    fn list(&self) -> Option<&ListForm> {
        if let Form::List(list) = &self.form { Some(list) } else { None }
    }

    /// Whether a value under `key` would be stored.
    pub fn keeps(&self, key: &str) -> bool {
        match &self.form {
            Form::Record(record) => record.keeps_unknown() || record.field(key).is_some(),
            Form::Any | Form::Map(_) => true,
            _ => false,
        }
    }

    /// What Kubernetes shows for a value of this type that nobody set. Null where it shows nothing of use.
    fn zero(&self) -> Value {
        match self.form {
            Form::Bool => false.into(),
            Form::Int32 | Form::Int64 | Form::Float | Form::IntOrString => 0.into(),
            Form::String | Form::Bytes => "".into(),
            Form::Quantity => "0".into(),
            Form::Record(_) => Map::new().into(),
            _ => Value::Null,
        }
    }
}

impl ListForm {
    fn of(items: Schema) -> Self {
        Self { items, merges: false, merge_key: None, keys: Vec::new(), set: false }
    }
}

impl Record {
    fn inner(&self) -> &Fields {
        match self {
            Self::Builtin(entry) => entry.fields(),
            Self::CustomVersions(fields) => fields,
        }
    }

    /// A built-in type's name.
    pub fn name(&self) -> Option<&'static str> {
        if let Self::Builtin(entry) = self { Some(entry.name) } else { None }
    }

    pub fn fields(&self) -> &[Field] {
        &self.inner().named
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        // Most names differ in length, which makes a scan quicker than a search.
        self.fields().iter().find(|field| field.name == name)
    }

    pub fn numbered(&self, number: u32) -> Option<&Field> {
        self.inner().wire.iter().find(|field| field.number == number && number > 0)
    }

    pub fn keeps_unknown(&self) -> bool {
        self.inner().keeps_unknown
    }
}

impl Fields {
    fn new(mut named: Vec<Field>, keeps_unknown: bool) -> Self {
        named.sort_by(|a, b| a.name.cmp(&b.name));
        let implied = named.iter().map(|field| (field.name.clone(), field.implied()));
        let implied = implied.filter(|(_, value)| !value.is_null()).collect();
        Self { named, wire: Vec::new(), implied, defaulter: None, keeps_unknown }
    }
}

impl Field {
    fn implied(&self) -> Value {
        // Go never omits a struct, however empty.
        let is_struct = matches!(self.schema.form, Form::Record(_) | Form::Quantity | Form::IntOrString);
        if self.schema.default.is_null() && !self.pointer && (is_struct || !self.omit_empty) {
            self.schema.zero()
        } else {
            self.schema.default.clone()
        }
    }

    /// Whether Go's `omitempty` would drop this value.
    fn omits(&self, value: &Value) -> bool {
        self.omit_empty
            && !self.pointer
            && match self.schema.form {
                Form::Bool => !value.is_true(),
                Form::Int32 | Form::Int64 => value.int() == 0,
                Form::String | Form::Bytes | Form::List(_) | Form::Map(_) => value.is_empty(),
                _ => false,
            }
    }
}

impl Shape for Schema {
    fn field(&self, key: &str) -> Option<&dyn Shape> {
        Schema::field(self, key).map(|schema| schema as &dyn Shape)
    }

    fn item(&self) -> Option<&dyn Shape> {
        self.items().map(|schema| schema as &dyn Shape)
    }

    fn apply_rule(&self) -> ListRule<'_> {
        match self.list() {
            Some(list) if !list.keys.is_empty() => ListRule::Keyed(&list.keys),
            Some(list) if list.set => ListRule::Set,
            _ => ListRule::Atomic,
        }
    }

    fn patch_rule(&self) -> ListRule<'_> {
        match self.list().filter(|list| list.merges) {
            Some(ListForm { merge_key: Some(key), .. }) => ListRule::Keyed(std::slice::from_ref(key)),
            Some(_) => ListRule::Set,
            None => ListRule::Atomic,
        }
    }

    fn is_atomic_map(&self) -> bool {
        self.atomic
    }

    fn key_default(&self) -> Option<Value> {
        Some(self.default.clone()).filter(|value| !value.is_null())
    }
}
