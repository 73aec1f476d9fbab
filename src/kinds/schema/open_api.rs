//! Schemas from and to OpenAPI v3.

use std::sync::Arc;

use super::{Constraints, Field, Fields, Form, ListForm, Record, Schema};
use crate::object::{Map, Str, Value};

impl Schema {
    /// The schema of a defined kind's objects. A missing `source` keeps every field.
    pub fn of_resource(source: &Value) -> Self {
        let open = value!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        Self::read(if source.is_null() { &open } else { source }, true)
    }

    /// The schema of a part of a defined kind's objects.
    pub fn of_part(source: &Value) -> Self {
        Self::read(source, source["x-kubernetes-embedded-resource"].is_true())
    }

    fn read(source: &Value, is_resource: bool) -> Self {
        let values = &source["additionalProperties"];
        let form = match source["type"].str() {
            _ if is_resource => record(source, true),
            _ if source["x-kubernetes-int-or-string"].is_true() => Form::IntOrString,
            "object" if source["properties"].is_empty() && values.as_map().is_some() => {
                Form::Map(Arc::new(Self::of_part(values)))
            }
            "object" => record(source, false),
            "array" => Form::List(Arc::new(ListForm {
                keys: source["x-kubernetes-list-map-keys"].items().iter().map(Value::text).collect(),
                set: source["x-kubernetes-list-type"] == "set",
                ..ListForm::of(Self::of_part(&source["items"]))
            })),
            "string" => Form::String,
            "integer" => Form::Int64,
            "number" => Form::Float,
            "boolean" => Form::Bool,
            _ => Form::Any,
        };
        Self {
            form,
            atomic: source["x-kubernetes-map-type"] == "atomic",
            default: source["default"].clone(),
            constraints: Some(Arc::new(Constraints::new(source))),
        }
    }

    /// A self-contained OpenAPI v3 schema.
    pub fn open_api(&self) -> Value {
        self.write(&mut Vec::new()).into()
    }

    /// `within` holds the built-in types above this one; one that contains itself is cut off there.
    fn write(&self, within: &mut Vec<&'static str>) -> Map {
        if let Some(constraints) = &self.constraints {
            let mut source = constraints.source.as_map().cloned().unwrap_or_default();
            if let Form::Record(record) = &self.form {
                for field in record.fields().iter().filter(|field| field.schema.constraints.is_none()) {
                    source.child("properties").set(&field.name, field.schema.write(within));
                }
            }
            return source;
        }
        let mut out = match &self.form {
            Form::Any => map! { "type": "object", "x-kubernetes-preserve-unknown-fields": true },
            Form::Bool => map! { "type": "boolean" },
            Form::Int32 => map! { "type": "integer", "format": "int32" },
            Form::Int64 => map! { "type": "integer", "format": "int64" },
            Form::Float => map! { "type": "number" },
            Form::String | Form::Duration => map! { "type": "string" },
            Form::Bytes => map! { "type": "string", "format": "byte" },
            Form::Time | Form::MicroTime => map! { "type": "string", "format": "date-time" },
            Form::Quantity => map! { "oneOf": [{ "type": "string" }, { "type": "number" }] },
            Form::IntOrString => {
                map! { "format": "int-or-string", "oneOf": [{ "type": "integer" }, { "type": "string" }] }
            }
            Form::List(list) => write_list(list, within),
            Form::Map(values) => map! { "type": "object", "additionalProperties": values.write(within) },
            Form::Record(record) => write_record(record, within),
        };
        out.set_or_remove("default", &self.default);
        out.set_or_remove("x-kubernetes-map-type", self.atomic.then_some("atomic"));
        out
    }
}

fn record(source: &Value, is_resource: bool) -> Form {
    let field = |name: &str, schema: Schema| Field {
        name: Str::from(name),
        schema,
        number: 0,
        pointer: true,
        omit_empty: false,
        required: source["required"].items().iter().any(|required| required == name),
        retain_keys: false,
    };
    let is_standard = |name: &str| is_resource && matches!(name, "apiVersion" | "kind" | "metadata");
    let declared = source["properties"].entries().iter().filter(|(name, _)| !is_standard(name));
    let mut fields: Vec<Field> = declared.map(|(name, part)| field(name, Schema::of_part(part))).collect();
    if is_resource {
        fields.extend(["apiVersion", "kind"].map(|name| field(name, Schema::of(Form::String))));
        fields.extend(Schema::builtin("meta.v1.ObjectMeta").map(|metadata| field("metadata", metadata)));
    }
    let open = source["x-kubernetes-preserve-unknown-fields"].is_true() || source["additionalProperties"].is_true();
    Form::Record(Record::CustomVersions(Arc::new(Fields::new(fields, open))))
}

fn write_list(list: &ListForm, within: &mut Vec<&'static str>) -> Map {
    let list_type = match list {
        ListForm { set: true, .. } => "set",
        ListForm { keys, .. } if keys.is_empty() => "atomic",
        _ => "map",
    };
    let mut out = map! { "type": "array", "items": list.items.write(within), "x-kubernetes-list-type": list_type };
    out.set_or_remove("x-kubernetes-list-map-keys", (list_type == "map").then(|| list.keys.clone()));
    out.set_or_remove("x-kubernetes-patch-merge-key", list.merge_key.as_ref());
    out.set_or_remove("x-kubernetes-patch-strategy", list.merges.then_some("merge"));
    out
}

fn write_record(record: &Record, within: &mut Vec<&'static str>) -> Map {
    let name = record.name().unwrap_or_default();
    if within.contains(&name) {
        return Schema::of(Form::Any).write(within);
    }
    within.push(name);
    let mut out = map! { "type": "object" };
    for field in record.fields() {
        let mut property = field.schema.write(within);
        if field.retain_keys {
            let merges = property.contains("x-kubernetes-patch-strategy");
            property.set("x-kubernetes-patch-strategy", if merges { "merge,retainKeys" } else { "retainKeys" });
        }
        out.child("properties").set(&field.name, property);
        if field.required {
            out.entry("required").list_mut().push((&field.name).into());
        }
    }
    within.pop();
    out
}
