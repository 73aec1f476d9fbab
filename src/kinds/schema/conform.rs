//! Brings what a writer sent into the one spelling that is stored, and copies only what it changes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Form, Record, Schema};
use crate::kinds::check::{FieldPath, Step};
use crate::object::{FieldError, Map, MapEditor, Problem, Quantity, Value, nearest, time};

/// What one pass over an object found.
#[derive(Default)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    /// Fields that were dropped.
    pub unknown: Vec<FieldError>,
}

pub fn conform(schema: &Schema, object: &mut Map, old: Option<&Map>) -> Findings {
    let mut pass = Findings::default();
    if let Some(changed) = pass.map(schema, object, old, &FieldPath::ROOT) {
        *object = changed;
    }
    pass
}

// Each method returns the value's replacement, or None if it is right as it is.
impl Findings {
    fn value(&mut self, schema: &Schema, value: &Value, old: &Value, field_path: &FieldPath) -> Option<Value> {
        match (&schema.form, value) {
            (Form::Any, _) | (Form::String, Value::Str(_)) | (Form::Bool, Value::Bool(_)) => None,
            _ if value.ptr_eq(old) => None,
            (Form::Record(_) | Form::Map(_), Value::Map(map)) => {
                self.map(schema, map, old.as_map(), field_path).map(Value::Map)
            }
            (Form::List(list), Value::List(items)) => {
                let mut changed = None;
                for (index, item) in items.iter().enumerate() {
                    let replacement = if item.is_null() && list.items.constraints.is_none() {
                        Some(list.items.zero())
                    } else {
                        self.value(&list.items, item, &old[index], &field_path.to(Step::Index(index)))
                    };
                    if let Some(replacement) = replacement {
                        changed.get_or_insert_with(|| items.clone()).to_mut()[index] = replacement;
                    }
                }
                changed.map(Value::List)
            }
            (form, _) => scalar(form, value).unwrap_or_else(|wanted| {
                // A defined kind's types are checked with its other constraints, as Kubernetes does.
                if schema.constraints.is_none() {
                    let detail = format!("must be {wanted}{}", found(form, value));
                    self.errors.push(FieldError::new(field_path, Problem::WrongType, detail));
                }
                None
            }),
        }
    }

    fn map(&mut self, schema: &Schema, map: &Map, old: Option<&Map>, field_path: &FieldPath) -> Option<Map> {
        let (mut changed, edit) = (None, || MapEditor::new(map.clone()));
        for (key, value) in map {
            let before = old.map_or(&Value::Null, |old| &old[key]);
            if value.ptr_eq(before) && !value.is_null() {
                continue;
            }
            let (inner, field, step) = match &schema.form {
                Form::Map(values) => (&**values, None, Step::Key(key)),
                Form::Record(record) => match record.field(key) {
                    Some(field) => (&field.schema, Some(field), Step::Field(key)),
                    None if record.keeps_unknown() => continue,
                    None => {
                        self.unknown.push(unknown(record, key, field_path));
                        changed.get_or_insert_with(edit).remove(key);
                        continue;
                    }
                },
                _ => return None,
            };
            if value.is_null() {
                if !inner.constraints.as_ref().is_some_and(|constraints| constraints.nullable) {
                    changed.get_or_insert_with(edit).remove(key);
                }
                continue;
            }
            let replacement = self.value(inner, value, before, &field_path.to(step));
            if field.is_some_and(|field| field.omits(replacement.as_ref().unwrap_or(value))) {
                changed.get_or_insert_with(edit).remove(key);
            } else if let Some(replacement) = replacement {
                changed.get_or_insert_with(edit).replace(key, replacement);
            }
        }
        changed.map(MapEditor::finish)
    }
}

fn unknown(record: &Record, key: &str, field_path: &FieldPath) -> FieldError {
    let meant = nearest(key, record.fields().iter().map(|field| field.name.as_str()));
    let hint = meant.map(|name| format!("did you mean `{name}`?")).unwrap_or_default();
    FieldError::new(field_path.to(Step::Field(key)), Problem::Unknown, hint)
}

/// The end of a type error: what was found instead. It never quotes the value, which may be a secret.
fn found(form: &Form, value: &Value) -> String {
    match (form, value) {
        (Form::String, Value::Bool(_) | Value::Int(_) | Value::Float(_)) => "; put it in quotes".into(),
        (Form::Bytes | Form::Time | Form::MicroTime | Form::Quantity, Value::Str(_)) | (Form::Int32, Value::Int(_)) => {
            String::new()
        }
        (_, Value::Int(_)) => ", not an integer".into(),
        _ => format!(", not a {}", value.type_name()),
    }
}

/// The error says what the value should have been.
fn scalar(form: &Form, value: &Value) -> Result<Option<Value>, &'static str> {
    let whole = || match *value {
        Value::Int(number) => Some(number),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 9e18 => Some(number as i64),
        _ => None,
    };
    let small = || whole().filter(|number| i32::try_from(*number).is_ok());
    let spelt: Value = match form {
        Form::Int32 => small().ok_or("a whole number of at most 32 bits")?.into(),
        Form::Int64 => whole().ok_or("a whole number")?.into(),
        Form::Float => return value.as_float().map(|_| None).ok_or("a number"),
        Form::IntOrString | Form::Duration if value.as_str().is_some() => return Ok(None),
        Form::IntOrString => small().ok_or("a whole number or a string")?.into(),
        Form::Quantity => Quantity::from_value(value).map_err(|_| "a quantity, such as 500m, 2 or 1Gi")?.into(),
        Form::Time => time::format(time::parse(value).ok_or("a time, such as 2026-01-02T03:04:05Z")?).into(),
        Form::MicroTime => {
            time::format_micro(time::parse(value).ok_or("a time, such as 2026-01-02T03:04:05.000006Z")?).into()
        }
        Form::Bytes => {
            let text = value.as_str().ok_or("base64 text")?.replace(['\n', '\r'], "");
            STANDARD.decode(&text).map_err(|_| "base64 text")?;
            return Ok((*value != text.as_str()).then(|| text.into()));
        }
        Form::Bool => return Err("true or false"),
        Form::String | Form::Duration => return Err("a string"),
        Form::List(_) => return Err("a list"),
        Form::Map(_) | Form::Record(_) => return Err("a map"),
        Form::Any => return Ok(None),
    };
    Ok((spelt != *value || matches!(value, Value::Float(_))).then_some(spelt))
}
