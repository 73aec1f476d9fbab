//! A schema in words, for an editor to show.

use super::{Form, Schema};
use crate::object::Value;

impl Schema {
    /// Such as `integer` or `list of Container`.
    pub fn type_name(&self) -> String {
        match &self.form {
            Form::Any => "anything",
            Form::Bool => "boolean",
            Form::Int32 | Form::Int64 => "integer",
            Form::Float => "number",
            Form::String => "string",
            Form::Bytes => "base64 string",
            Form::Time | Form::MicroTime => "timestamp",
            Form::Duration => "duration",
            Form::Quantity => "quantity",
            Form::IntOrString => "integer or string",
            Form::List(list) => return format!("list of {}", list.items.type_name()),
            Form::Map(values) => return format!("map of {}", values.type_name()),
            Form::Record(record) => record.name().and_then(|name| name.rsplit('.').next()).unwrap_or("object"),
        }
        .into()
    }

    /// Only a definition has these.
    pub fn description(&self) -> &str {
        self.keyword("description").str()
    }

    /// The only values that it takes, if it says.
    pub fn choices(&self) -> Vec<Value> {
        if matches!(self.form, Form::Bool) {
            vec![true.into(), false.into()]
        } else {
            self.keyword("enum").items().into()
        }
    }

    pub fn default_value(&self) -> &Value {
        &self.default
    }

    fn keyword(&self, name: &str) -> &Value {
        self.constraints.as_ref().map_or(&Value::Null, |constraints| &constraints.source[name])
    }
}
