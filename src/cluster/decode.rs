//! Reads the API server's JSON, and passes over what `cache::adopt` would drop: the record of which fields each update
//! has set. That is often half of an object.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::object::{Map, Str, Value};

pub fn reply(bytes: &[u8]) -> Result<Map, serde_json::Error> {
    read(bytes, &["metadata", "managedFields"])
}

pub fn event(bytes: &[u8]) -> Result<Map, serde_json::Error> {
    read(bytes, &["object", "metadata", "managedFields"])
}

fn read(bytes: &[u8], path: &[&str]) -> Result<Map, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    match WayToRecord(path).deserialize(&mut reader)? {
        Value::Map(map) => reader.end().map(|()| map),
        other => Err(Error::custom(format!("it is a {}, and not a map", other.type_name()))),
    }
}

/// Reads a value from which these keys lead to the record. With none, it is the record or one of its entries.
#[derive(Clone, Copy)]
struct WayToRecord<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for WayToRecord<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for WayToRecord<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Vec::<(Str, Value)>::new();
        while let Some(key) = source.next_key::<Str>()? {
            let is_update = || entries.iter().any(|(key, value)| key == "operation" && value == "Update");
            let value = match self.0 {
                [] if key == "fieldsV1" && is_update() => source.next_value::<IgnoredAny>().map(|_| Value::Null)?,
                [next, rest @ ..] if key == *next => source.next_value_seed(WayToRecord(rest))?,
                _ => source.next_value()?,
            };
            entries.push((key, value));
        }
        Ok(Map::from_entries(entries).into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_fields_of_the_objects_own_updates_are_passed_over() {
        let entries = r#"[{"operation":"Update","fieldsV1":{"f:a":{}}},{"operation":"Apply","fieldsV1":{"f:b":{}}}]"#;
        let metadata = format!(r#""metadata":{{"managedFields":{entries}}}"#);
        let object = super::reply(format!(r#"{{{metadata},"spec":{{{metadata}}}}}"#).as_bytes()).unwrap();
        let kept = |record: &crate::object::Value| [0, 1].map(|at| !record[at]["fieldsV1"].is_null());
        assert_eq!(kept(&object["metadata"]["managedFields"]), [false, true]);
        assert_eq!(kept(&object["spec"]["metadata"]["managedFields"]), [true, true]);
    }
}
