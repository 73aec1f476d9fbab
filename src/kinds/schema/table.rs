//! The structure of the built-in kinds, read from `table.txt` one type at a time, when first needed.
//!
//! `tools/schema_table.py` writes the table. Each line is a type's name (with `!` if it is replaced whole), then
//! its fields as `name:number:type:flags:mergeKey:listKeys`. A field without a name is inlined in JSON. A type is a
//! scalar, another line's name, `[` and a type for a list, or `{` and a type for a map. The flags: `p` pointer,
//! `o` omit when empty, `r` required, `m` merged by strategic patches, `k` retain keys, `s` set, `a` atomic.

use std::sync::{Arc, LazyLock, OnceLock};

use super::{Field, Fields, Form, ListForm, Record, Schema};
use crate::kinds::catalog;
use crate::object::Str;

/// One line of the table.
pub struct Entry {
    pub name: &'static str,
    atomic: bool,
    text: &'static str,
    fields: OnceLock<Fields>,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let (head, text) = line.split_once(' ').unwrap_or((line, ""));
        Entry { name: head.trim_end_matches('!'), atomic: head.ends_with('!'), text, fields: OnceLock::new() }
    };
    include_str!("table.txt").lines().map(entry).collect()
});

pub fn schema(name: &str) -> Option<Schema> {
    let entry = &ENTRIES[ENTRIES.binary_search_by_key(&name, |entry| entry.name).ok()?];
    Some(Schema { atomic: entry.atomic, ..Schema::of(Form::Record(Record::Builtin(entry))) })
}

/// Whether any built-in type has such a field.
pub fn is_field_name(name: &str) -> bool {
    ENTRIES.iter().flat_map(|entry| entry.text.split(' ')).any(|field| field.split(':').next() == Some(name))
}

impl Entry {
    pub fn fields(&self) -> &Fields {
        self.fields.get_or_init(|| {
            let wire: Vec<Field> = self.text.split_whitespace().map(field).collect();
            let flattened = wire.iter().flat_map(|field| match &field.schema.form {
                Form::Record(inlined) if field.name.is_empty() => inlined.fields(),
                _ => std::slice::from_ref(field),
            });
            let mut fields = Fields::new(flattened.cloned().collect(), false);
            fields.wire = wire;
            fields.defaulter = catalog::defaulter(self.name);
            fields
        })
    }
}

fn field(text: &str) -> Field {
    let mut parts = text.split(':');
    let [name, number, type_name, flags, merge_key, keys] = std::array::from_fn(|_| parts.next().unwrap_or(""));
    let mut schema = parse_type(type_name);
    schema.atomic |= flags.contains('a');
    // The one default that merging must know, because ports are told apart by it.
    if name == "protocol" && flags.contains('o') {
        schema.default = "TCP".into();
    }
    if let Form::List(list) = &mut schema.form {
        let list = Arc::make_mut(list);
        list.merges = flags.contains('m');
        list.set = flags.contains('s');
        list.merge_key = (!merge_key.is_empty()).then(|| Str::from(merge_key));
        list.keys = keys.split(',').filter(|key| !key.is_empty()).map(Str::from).collect();
    }
    Field {
        name: Str::from(name),
        schema,
        number: number.parse().expect("the table's field numbers are numbers"),
        pointer: flags.contains('p'),
        omit_empty: flags.contains('o'),
        required: flags.contains('r'),
        retain_keys: flags.contains('k'),
    }
}

fn parse_type(text: &str) -> Schema {
    if let Some(items) = text.strip_prefix('[') {
        return Schema::of(Form::List(Arc::new(ListForm::of(parse_type(items)))));
    }
    if let Some(values) = text.strip_prefix('{') {
        return Schema::of(Form::Map(Arc::new(parse_type(values))));
    }
    Schema::of(match text {
        "json" => Form::Any,
        "bool" => Form::Bool,
        "int32" => Form::Int32,
        "int64" => Form::Int64,
        "float" => Form::Float,
        "string" => Form::String,
        "bytes" => Form::Bytes,
        "time" => Form::Time,
        "microtime" => Form::MicroTime,
        "duration" => Form::Duration,
        "quantity" => Form::Quantity,
        "intorstring" => Form::IntOrString,
        name => return schema(name).expect("the table holds every type that it names"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_parses_and_has_each_number_once() {
        for entry in ENTRIES.iter() {
            let mut numbers: Vec<u32> = entry.fields().wire.iter().map(|f| f.number).filter(|n| *n > 0).collect();
            numbers.sort();
            assert!(numbers.windows(2).all(|pair| pair[0] != pair[1]), "{}", entry.name);
        }
    }

    #[test]
    fn an_inlined_struct_is_flat_in_json_and_nested_in_protobuf() {
        let Form::Record(volume) = schema("core.v1.Volume").unwrap().form else { panic!("not a record") };
        assert!(volume.field("emptyDir").is_some());
        assert!(volume.numbered(2).unwrap().name.is_empty());
    }
}
