//! `setpoint schema`.

use clap::Args;

use crate::cli::client::Client;
use crate::cli::output::{clean_json, print_line, warn};
use crate::cli::{Folders, Outcome};
use crate::folder;
use crate::object::{KindId, Map, Value, json};
use crate::script::ScriptSet;
use crate::store::{Environment, Store};

const EXAMPLES: &str = "\
Examples:
  setpoint schema > setpoint.schema.json

Then start a manifest with this line, which editors that use yaml-language-server follow:
  # yaml-language-server: $schema=../setpoint.schema.json";

/// Print a JSON Schema of every kind, your own included, for editors to complete manifests with
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Schema {}

impl Schema {
    pub fn run(self, folders: &Folders) -> Outcome {
        let store = Store::in_memory(Environment::default());
        // Loading a script is what defines its kind.
        for error in ScriptSet::default().updated(&store, &folders.sources()?, |_| true).errors() {
            warn(format_args!("a kind may be missing, since a script doesn't load: {error}"));
        }
        folder::apply_folder(&store, &folders.manifests);
        // A running daemon also knows the kinds that its clients defined.
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let served = Client::connect(&folders.state).and_then(|client| client.get(path, &[])).unwrap_or_default();
        for definition in served["items"].items() {
            let copy = map! { "metadata": { "name": &definition["metadata"]["name"] }, "spec": &definition["spec"] };
            // One that the folders define too is refused, and theirs is the newer.
            let _ = store.create(KindId::CUSTOM_RESOURCE_DEFINITION, copy, "schema");
        }
        print_line(clean_json(&json::to_string(&document(&store))));
        Ok(())
    }
}

fn document(store: &Store) -> Value {
    let (mut definitions, mut cases) = (Map::new(), Vec::new());
    let (mut versions, mut names) = (Vec::new(), vec!["List".into()]);
    for kind in store.kinds().served() {
        let name = format!("{}.{}", kind.api_version.replace('/', "."), kind.name);
        let mut schema = translate(&kind.schema().open_api());
        // An exported object's status is accepted, but there is nothing to complete in it.
        if kind.has_status {
            schema.child("properties").set("status", map! { "type": "object" });
        }
        definitions.set(&name, schema);
        cases.push(value!({
            "if": {
                "required": ["apiVersion", "kind"],
                "properties": { "apiVersion": { "const": &kind.api_version }, "kind": { "const": &kind.name } },
            },
            "then": { "$ref": format!("#/definitions/{name}") },
        }));
        versions.push(kind.api_version.clone());
        names.push(kind.name.clone());
    }
    for list in [&mut versions, &mut names] {
        list.sort();
        list.dedup();
    }
    value!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Setpoint manifest",
        "type": "object",
        "required": ["apiVersion", "kind"],
        "properties": { "apiVersion": { "enum": versions }, "kind": { "enum": names } },
        "allOf": cases,
        "definitions": definitions,
    })
}

/// From OpenAPI's dialect to JSON Schema, accepting what the manifests folder does.
fn translate(source: &Value) -> Map {
    let mut schema = source.as_map().cloned().unwrap_or_default();
    schema.retain(|key, _| !key.starts_with("x-kubernetes-") && !matches!(key, "nullable" | "format" | "example"));
    for (field, flag) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if schema.remove(flag).is_some_and(|is_exclusive| is_exclusive.is_true()) {
            let bound = schema.remove(field);
            schema.set_or_remove(flag, bound);
        }
    }
    for field in ["items", "additionalProperties"].into_iter().filter(|field| source[*field].as_map().is_some()) {
        schema.set(field, translate(&source[field]));
    }
    let (properties, is_open) = (&source["properties"], source["x-kubernetes-preserve-unknown-fields"].is_true());
    if !properties.is_empty() {
        schema.set("properties", properties.entries().iter().map(|(name, it)| (name, translate(it))).collect::<Map>());
        schema.set_default("additionalProperties", is_open);
    }
    let required = source["required"].items().iter().filter(|name| properties[name.str()]["default"].is_null());
    schema.set_or_remove("required", Some(required.cloned().collect::<Value>()).filter(|names| !names.is_empty()));
    // Null stands for a field that is left out, and a scalar where text is wanted is taken as it was typed.
    let types = match source["type"].str() {
        _ if is_open && properties.is_empty() => Value::Null,
        "" => Value::Null,
        "string" => value!(["string", "number", "boolean", "null"]),
        other => value!([other, "null"]),
    };
    schema.set_or_remove("type", types);
    schema
}
