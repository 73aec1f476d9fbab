//! Values to and from JSON, and any other serde format.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::{List, Map, Object, Str, Value};

/// Of the lists that this many objects hold, each thread keeps the JSON of the last few, unless it is long.
const WIDELY_SHARED: usize = 16;
const LISTS_KEPT: usize = 16;
const LONGEST_KEPT: usize = 16 << 10;

/// Refuses nesting beyond 128 levels.
pub fn parse(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    serde_json::from_slice(bytes)
}

pub fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("keys are strings, and a Vec takes any write");
}

/// Gives the same bytes as `write`, in half the time. Each change is written so for the disk, and for each watcher.
pub fn write_map(out: &mut Vec<u8>, map: &Map) {
    out.push(b'{');
    for (at, (key, value)) in map.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write_text(out, key);
        out.push(b':');
        write_value(out, value);
    }
    out.push(b'}');
}

fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Str(text) => write_text(out, text),
        Value::Map(map) => write_map(out, map),
        Value::List(items) if Arc::strong_count(&items.0) >= WIDELY_SHARED => write_shared_list(out, items),
        Value::List(items) => write_list(out, items),
        scalar => write(out, scalar),
    }
}

fn write_list(out: &mut Vec<u8>, items: &List) {
    out.push(b'[');
    for (at, item) in items.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write_value(out, item);
    }
    out.push(b']');
}

/// Most of a Pod is lists that it shares with its siblings, such as `containers`, so their JSON is kept for a while.
fn write_shared_list(out: &mut Vec<u8>, items: &List) {
    thread_local! {
        static RECENT: RefCell<VecDeque<(List, Box<[u8]>)>> = const { RefCell::new(VecDeque::new()) };
    }
    let copy_known = |recent: &VecDeque<(List, Box<[u8]>)>| {
        recent.iter().find(|(list, _)| list.ptr_eq(items)).map(|(_, bytes)| out.extend_from_slice(bytes))
    };
    if RECENT.with_borrow(copy_known).is_some() {
        return;
    }
    let start = out.len();
    write_list(out, items);
    if out.len() - start <= LONGEST_KEPT {
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(LISTS_KEPT - 1);
            recent.push_front((items.clone(), out[start..].into()));
        });
    }
}

#[inline]
fn write_text(out: &mut Vec<u8>, text: &Str) {
    let bytes = text.as_bytes();
    if bytes.iter().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\')) {
        return write(out, text);
    }
    out.reserve(bytes.len() + 2);
    out.push(b'"');
    out.extend_from_slice(bytes);
    out.push(b'"');
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("keys are strings")
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Int(number) => serializer.serialize_i64(*number),
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::Str(text) => serializer.serialize_str(text),
            Self::List(list) => serializer.collect_seq(list.iter()),
            Self::Map(map) => map.serialize(serializer),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Map::serialize(self, serializer)
    }
}

impl Serialize for Str {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Map(map) => Ok(map),
            other => Err(de::Error::invalid_type(de::Unexpected::Other(other.type_name()), &"a map")),
        }
    }
}

impl<'de> Deserialize<'de> for Str {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_str(AnyValue)? {
            Value::Str(text) => Ok(text),
            other => Err(de::Error::invalid_type(de::Unexpected::Other(other.type_name()), &"a string")),
        }
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = source.next_entry()? {
            entries.push(entry);
        }
        Ok(Map::from_entries(entries).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_written_as_serde_writes_it() {
        let each_character = ('\0'..='\u{100}').map(|it| (format!("k{it}"), format!("{it} and a longer text")));
        let map = map! { "texts": each_character.collect::<Map>(), "rest": [[], {}, null, true, 1.5, 2.0, 7, [""]] };
        let widely_shared = map! { "all": vec![map["rest"].clone(); 2 * WIDELY_SHARED] };
        for map in [map, widely_shared] {
            let mut written = Vec::new();
            write_map(&mut written, &map);
            assert_eq!(String::from_utf8(written).unwrap(), to_string(&map));
        }
    }
}
