//! Between the store's values and a script's. A map crosses as it is, shared; a list becomes a native array.

use rhai::{Array, Dynamic, EvalAltResult};

use super::limits::{self, Halt, Limit};
use crate::object::{Map, Object, Quantity, Str, Value, size};

/// What a function that scripts call returns. `Err("text".into())` is an error that a script can catch.
pub type ScriptResult<T> = Result<T, Box<EvalAltResult>>;

pub fn to_dynamic(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Str(text) => text.to_script_string().into(),
        Value::List(items) => items.iter().map(to_dynamic).collect::<Array>().into(),
        Value::Map(map) => Dynamic::from(map.clone()),
    }
}

pub fn from_object(object: Object) -> Dynamic {
    Dynamic::from(object.0)
}

/// A quantity becomes its text, and `()` null, also as a map's value.
pub fn to_value(dynamic: &Dynamic) -> ScriptResult<Value> {
    limits::check()?;
    convert(dynamic, size::DEEPEST, &mut Room::new())
}

/// What is left of the memory limit for one value, counted as if nothing in it were shared. A list can hold one large
/// text a million times over at little cost, but whatever writes, hashes or compares that list meets every copy.
pub struct Room(usize);

impl Room {
    /// About what a number, or an entry of a map, takes besides its texts.
    const NODE: usize = 32;

    pub fn new() -> Self {
        Self(limits::MEMORY as usize)
    }

    pub fn take(&mut self, bytes: usize) -> ScriptResult<()> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| limits::halt(Halt::Limit(Limit::Memory)))?;
        Ok(())
    }

    pub fn take_value(&mut self, value: &Value) -> ScriptResult<()> {
        self.take(Self::NODE + value.str().len())?;
        match value {
            Value::Map(map) => self.take_entries(map),
            Value::List(items) => items.iter().try_for_each(|item| self.take_value(item)),
            _ => Ok(()),
        }
    }

    fn take_entries(&mut self, map: &Map) -> ScriptResult<()> {
        map.iter().try_for_each(|(key, value)| self.take(key.len()).and_then(|()| self.take_value(value)))
    }
}

pub fn to_map(dynamic: &Dynamic) -> ScriptResult<Map> {
    match to_value(dynamic)? {
        Value::Map(map) => Ok(map),
        Value::Null => Err("expected a map, but got (); a lookup may have found nothing".into()),
        other => Err(format!("expected a map, but got a {}", other.type_name()).into()),
    }
}

/// Of a text or a blob. `what` names it in an error.
pub fn to_bytes(dynamic: &Dynamic, what: &str) -> ScriptResult<Vec<u8>> {
    let of_text = dynamic.as_immutable_string_ref().map(|text| text.as_bytes().to_vec());
    of_text.or_else(|_| dynamic.as_blob_ref().map(|blob| blob.clone())).map_err(|_| match dynamic.is_unit() {
        true => format!("{what} is text or a blob, and not (); something that was read may be missing").into(),
        false => format!("{what} is text or a blob; `to_json` and `to_yaml` make text of other values").into(),
    })
}

fn convert(dynamic: &Dynamic, levels_left: usize, room: &mut Room) -> ScriptResult<Value> {
    room.take(Room::NODE)?;
    if let Some(map) = dynamic.read_lock::<Map>() {
        return room.take_entries(&map).map(|()| Value::Map(map.clone()));
    }
    if let Ok(text) = dynamic.as_immutable_string_ref() {
        return room.take(text.len()).map(|()| Value::Str(Str::from(&*text)));
    }
    if let Ok(number) = dynamic.as_int() {
        return Ok(Value::Int(number));
    }
    let Some(below) = levels_left.checked_sub(1) else {
        return Err(format!("a value is nested more than {} levels deep", size::DEEPEST).into());
    };
    if let Ok(map) = dynamic.as_map_ref() {
        let mut entries = Vec::with_capacity(map.len());
        for (key, value) in map.iter() {
            entries.push((Str::new(key), convert(value, below, room)?));
        }
        return Ok(Map::from_entries(entries).into());
    }
    if let Ok(array) = dynamic.as_array_ref() {
        let mut items = Vec::with_capacity(array.len());
        for item in array.iter() {
            items.push(convert(item, below, room)?);
        }
        return Ok(Value::List(items.into()));
    }
    scalar(dynamic)
}

fn scalar(dynamic: &Dynamic) -> ScriptResult<Value> {
    if dynamic.is_unit() {
        Ok(Value::Null)
    } else if let Ok(flag) = dynamic.as_bool() {
        Ok(flag.into())
    } else if let Ok(number) = dynamic.as_float() {
        number.is_finite().then_some(Value::Float(number)).ok_or_else(|| format!("{number} can't be stored").into())
    } else if let Ok(character) = dynamic.as_char() {
        Ok(character.to_string().into())
    } else if let Some(quantity) = dynamic.read_lock::<Quantity>() {
        Ok(quantity.to_string().into())
    } else {
        let kind = if dynamic.is_fnptr() { "function" } else { dynamic.type_name() };
        Err(format!("a {kind} can't be part of an object; turn it into text, a number, a list or a map").into())
    }
}

/// Whether `dynamic` is still what `to_dynamic` made of `value`.
pub fn is_unchanged(dynamic: &Dynamic, value: &Value) -> bool {
    match value {
        Value::Null => dynamic.is_unit(),
        Value::Bool(flag) => dynamic.as_bool() == Ok(*flag),
        Value::Int(number) => dynamic.as_int() == Ok(*number),
        Value::Float(number) => dynamic.as_float() == Ok(*number),
        Value::Str(text) => dynamic.as_immutable_string_ref().is_ok_and(|own| own.as_str() == text.as_str()),
        Value::Map(map) => dynamic.read_lock::<Map>().is_some_and(|own| own.ptr_eq(map)),
        Value::List(items) => dynamic.as_array_ref().is_ok_and(|own| {
            own.len() == items.len() && own.iter().zip(items.iter()).all(|(own, item)| is_unchanged(own, item))
        }),
    }
}

/// Seconds since 1970, or a timestamp.
pub fn to_time(time: &Dynamic) -> ScriptResult<jiff::Timestamp> {
    let time = to_value(time)?;
    let counted =
        || jiff::Timestamp::from_duration(jiff::SignedDuration::try_from_secs_f64(time.as_float()?).ok()?).ok();
    let read = crate::object::time::parse(&time).or_else(counted);
    Ok(read.ok_or_else(|| {
        format!("{time} is not a time; give seconds since 1970, or text such as \"2026-01-02T03:04:05Z\"")
    })?)
}

/// A length of time: seconds as a number, or text such as `"1h30m"` or `"250ms"`.
pub fn to_duration(dynamic: &Dynamic) -> ScriptResult<jiff::SignedDuration> {
    const LONGEST: f64 = 100.0 * 365.0 * 86_400.0;
    let value = to_value(dynamic)?;
    let written = || {
        let span: jiff::Span = value.as_str()?.parse().ok()?;
        Some(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.as_secs_f64())
    };
    match value.as_float().or_else(written) {
        Some(seconds) => Ok(jiff::SignedDuration::from_secs_f64(seconds.clamp(-LONGEST, LONGEST))),
        None => Err(format!("{value} is not a duration; give seconds as a number, or text such as \"5m\"").into()),
    }
}
