//! Fills in defaults, from the top down, and copies only what it changes.

use super::{Form, Schema};
use crate::object::{Map, Value};

/// Parts that are shared with `old` have their defaults already.
pub fn fill(schema: &Schema, map: &mut Map, old: Option<&Map>) {
    if let Form::Record(record) = &schema.form {
        let fields = record.inner();
        for (name, value) in &fields.implied {
            if !map.contains(name) {
                map.set(name, value);
            }
        }
        if let Some(defaulter) = fields.defaulter {
            defaulter(map);
        }
    }
    for index in 0..map.len() {
        let (key, value) = &map.entries()[index];
        if matches!(value, Value::Map(_) | Value::List(_))
            && let Some(inner) = schema.field(key)
            && let Some(value) = filled(inner, value, old.map_or(&Value::Null, |old| &old[key]))
        {
            map.set(key.clone(), value);
        }
    }
}

fn filled(schema: &Schema, value: &Value, old: &Value) -> Option<Value> {
    match (&schema.form, value) {
        _ if value.ptr_eq(old) => None,
        (Form::Record(_) | Form::Map(_), Value::Map(before)) => {
            let mut map = before.clone();
            fill(schema, &mut map, old.as_map());
            (!map.ptr_eq(before)).then(|| map.into())
        }
        (Form::List(list), Value::List(items)) => {
            let mut changed = None;
            for (index, item) in items.iter().enumerate() {
                if let Some(item) = filled(&list.items, item, &old[index]) {
                    changed.get_or_insert_with(|| items.clone()).to_mut()[index] = item;
                }
            }
            changed.map(Value::List)
        }
        _ => None,
    }
}
