//! Request bodies in Kubernetes' protobuf encoding, read into the tree that the same object's JSON would give.

#[cfg(test)]
mod tests;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use crate::kinds::{Field, Form, Record, Schema};
use crate::object::{Map, Str, Value, json, time};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";
const DEPTH_LIMIT: usize = 100;
const SCHEMA_TYPE: &str = "apiextensions.v1.JSONSchemaProps";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProtobufError {
    #[error("the body is not valid protobuf")]
    Malformed,
    #[error("the body is nested more than {DEPTH_LIMIT} levels deep")]
    TooDeep,
    #[error("{0:?} has no protobuf encoding; send it as JSON")]
    UnknownKind(String),
}

use ProtobufError::Malformed;

type Decoded<T> = Result<T, ProtobufError>;

/// One field's value, before its type is known.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    fn number(self) -> Decoded<u64> {
        if let Self::Number(number) = self { Ok(number) } else { Err(Malformed) }
    }

    fn bytes(self) -> Decoded<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    fn text(self) -> Decoded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    /// This message's fields, each with its number.
    fn fields(self) -> Decoded<Vec<(u32, Wire<'a>)>> {
        let (mut rest, mut fields) = (self.bytes()?, Vec::new());
        while !rest.is_empty() {
            let tag = varint(&mut rest)?;
            let value = match tag & 7 {
                0 => Wire::Number(varint(&mut rest)?),
                2 => {
                    let length = usize::try_from(varint(&mut rest)?).map_err(|_| Malformed)?;
                    Wire::Bytes(rest.split_off(..length).ok_or(Malformed)?)
                }
                fixed @ (1 | 5) => {
                    let bytes = rest.split_off(..if fixed == 1 { 8 } else { 4 }).ok_or(Malformed)?;
                    Wire::Number(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
                }
                _ => return Err(Malformed),
            };
            fields.push((u32::try_from(tag >> 3).map_err(|_| Malformed)?, value));
        }
        Ok(fields)
    }

    fn field(self, wanted: u32) -> Decoded<Option<Wire<'a>>> {
        Ok(self.fields()?.into_iter().rfind(|(number, _)| *number == wanted).map(|(_, value)| value))
    }

    fn number_at(self, field: u32) -> Decoded<i64> {
        Ok(self.field(field)?.map_or(Ok(0), Wire::number)? as i64)
    }

    fn bytes_at(self, field: u32) -> Decoded<Wire<'a>> {
        Ok(self.field(field)?.unwrap_or(Wire::Bytes(&[])))
    }
}

fn varint(rest: &mut &[u8]) -> Decoded<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first().ok_or(Malformed)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(Malformed)
}

pub fn decode(body: &[u8]) -> Decoded<Map> {
    let envelope = Wire::Bytes(body.strip_prefix(MAGIC).ok_or(Malformed)?);
    let named = envelope.bytes_at(1)?;
    let (api_version, kind) = (named.bytes_at(1)?.text()?, named.bytes_at(2)?.text()?);
    let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
    let type_name = match kind {
        "DeleteOptions" => "meta.v1.DeleteOptions".into(),
        _ => format!("{}.{version}.{kind}", group.split('.').next().unwrap_or(group)),
    };
    let schema = Schema::builtin(&type_name).ok_or_else(|| ProtobufError::UnknownKind(kind.into()))?;
    let mut object = value(&schema, envelope.bytes_at(2)?, 0)?.map_mut().clone();
    object.set("apiVersion", api_version);
    object.set("kind", kind);
    Ok(object)
}

fn value(schema: &Schema, wire: Wire, depth: usize) -> Decoded<Value> {
    Ok(match &schema.form {
        Form::Bool => (wire.number()? != 0).into(),
        Form::Int32 => i64::from(wire.number()? as i32).into(),
        Form::Int64 => (wire.number()? as i64).into(),
        Form::Float => {
            Some(f64::from_bits(wire.number()?)).filter(|number| number.is_finite()).ok_or(Malformed)?.into()
        }
        Form::String => wire.text()?.into(),
        Form::Bytes => BASE64_STANDARD.encode(wire.bytes()?).into(),
        Form::Time | Form::MicroTime if wire.bytes()?.is_empty() => Value::Null,
        Form::Time => time::format(timestamp(wire)?).into(),
        Form::MicroTime => time::format_micro(timestamp(wire)?).into(),
        Form::Duration => format!("{}s", wire.number_at(1)? as f64 / 1e9).into(),
        Form::Quantity => wire.field(1)?.map_or(Ok("0"), Wire::text)?.into(),
        Form::IntOrString if wire.number_at(1)? == 0 => i64::from(wire.number_at(2)? as i32).into(),
        Form::IntOrString => wire.bytes_at(3)?.text()?.into(),
        Form::Any => match wire.bytes_at(1)?.bytes()? {
            [] => Value::Null,
            raw => json::parse(raw).map_err(|_| Malformed)?,
        },
        // A list that is a map's value comes wrapped in a message.
        Form::List(list) => {
            wire.fields()?.into_iter().map(|(_, item)| value(&list.items, item, depth)).collect::<Decoded<_>>()?
        }
        Form::Map(_) => return Err(Malformed),
        Form::Record(fields) => record(fields, wire, depth + 1)?.into(),
    })
}

fn timestamp(wire: Wire) -> Decoded<Timestamp> {
    Timestamp::new(wire.number_at(1)?, wire.number_at(2)? as i32).map_err(|_| Malformed)
}

fn record(record: &Record, wire: Wire, depth: usize) -> Decoded<Map> {
    if depth > DEPTH_LIMIT {
        return Err(ProtobufError::TooDeep);
    }
    let mut fields = wire.fields()?;
    fields.sort_by_key(|(number, _)| *number);
    let mut entries = Vec::new();
    for repeats in fields.chunk_by(|a, b| a.0 == b.0) {
        let Some(field) = record.numbered(repeats[0].0) else { continue };
        let (mut each, last) = (repeats.iter().map(|(_, wire)| *wire), repeats[repeats.len() - 1].1);
        let decoded = match &field.schema.form {
            Form::List(list) => {
                each.try_fold(Vec::new(), |items, item| extend(items, &list.items, item, depth))?.into()
            }
            Form::Map(values) => {
                let entry = |entry: Wire| {
                    let held = entry.field(2)?.map_or(Ok("".into()), |wire| value(values, wire, depth))?;
                    Ok((Str::from(entry.bytes_at(1)?.text()?), held))
                };
                Map::from_entries(each.map(entry).collect::<Decoded<_>>()?).into()
            }
            Form::Any if record.name() == Some(SCHEMA_TYPE) => nested_schema(record, field, last, depth)?,
            _ => value(&field.schema, last, depth)?,
        };
        if field.name.is_empty() {
            entries.extend_from_slice(decoded.entries());
        } else if !is_unset(field, &decoded) {
            entries.push((field.name.clone(), decoded));
        }
    }
    Ok(Map::from_entries(entries))
}

/// Adds one item of a list, or several if they are numbers packed together.
fn extend(mut items: Vec<Value>, schema: &Schema, wire: Wire, depth: usize) -> Decoded<Vec<Value>> {
    match (&schema.form, wire) {
        (Form::Int32 | Form::Int64, Wire::Bytes(mut packed)) => {
            while !packed.is_empty() {
                items.push(value(schema, Wire::Number(varint(&mut packed)?), depth)?);
            }
        }
        _ => items.push(value(schema, wire, depth)?),
    }
    Ok(items)
}

/// The fields of a definition's schema that hold either a schema or something else.
fn nested_schema(schema: &Record, field: &Field, wire: Wire, depth: usize) -> Decoded<Value> {
    let inner = |wire| record(schema, wire, depth + 1).map(Value::from);
    match field.name.as_str() {
        "items" => inner(wire.bytes_at(1)?),
        "additionalProperties" | "additionalItems" => {
            wire.field(2)?.map_or(Ok((wire.number_at(1)? != 0).into()), inner)
        }
        _ => value(&field.schema, wire, depth),
    }
}

/// Go sends every field that is not a pointer, as its type's zero if nobody set it.
fn is_unset(field: &Field, value: &Value) -> bool {
    match value {
        Value::Null => true,
        _ if field.pointer || !field.omit_empty => false,
        Value::Bool(flag) => !flag,
        Value::Int(number) => *number == 0,
        Value::Str(text) => text.is_empty(),
        _ => false,
    }
}
