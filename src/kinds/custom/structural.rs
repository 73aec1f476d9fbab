//! Rules for a definition's schema. It must give every value one type, or pruning and merging could not follow it.

use crate::kinds::check::Cursor;
use crate::kinds::schema::{self, Schema};
use crate::object::{Problem, Value};

const TYPES: &[&str] = &["object", "array", "string", "integer", "number", "boolean"];
const UNSUPPORTED: [&str; 7] =
    ["id", "$schema", "$ref", "patternProperties", "additionalItems", "definitions", "dependencies"];

pub fn validate(root: &Cursor) {
    root.field("type").one_of(&["object"]);
    root.field("nullable").forbidden_if(true, "an object can't be null");
    root.field("additionalProperties").forbidden_if(true, "not allowed at the top");
    for (name, field) in root.at("properties.metadata.properties").pairs() {
        field.forbidden_if(
            !matches!(name, "name" | "generateName"),
            "of metadata, only name and generateName can be restricted",
        );
    }
    node(root);
}

fn node(schema: &Cursor) {
    // The parts under `items` and `additionalProperties` are untyped in the definition's own schema.
    if let Some(shape) = Schema::builtin("apiextensions.v1.JSONSchemaProps") {
        let shallow = schema.entries().iter().filter(|(key, _)| key != "properties").cloned();
        for error in schema::conform(&shape, &mut shallow.collect(), None).errors {
            schema.field(&error.field).report(error.problem, &error.detail);
        }
    }
    let is_free =
        schema["x-kubernetes-int-or-string"].is_true() || schema["x-kubernetes-preserve-unknown-fields"].is_true();
    let sort = schema.field("type").required_if(!is_free, "each part of a schema needs a type").one_of(TYPES).str();
    keywords(schema);
    let extra = schema.field("additionalProperties");
    extra.forbidden_if(!schema["properties"].is_empty() && !extra.is_true(), "can't be combined with `properties`");
    let items = schema.field("items");
    items.required_if(sort == "array", "an array needs a schema for its items");
    items.forbidden_if(items.as_list().is_some(), "must be one schema, not a list");
    let preserve = schema.field("x-kubernetes-preserve-unknown-fields");
    preserve.ensure(preserve.as_bool() != Some(false), "must be true, or left out");
    schema.field("x-kubernetes-map-type").one_of(&["atomic", "granular"]);
    list_type(schema, sort);
    for rule in schema.field("x-kubernetes-validations").each() {
        for (source, is_test) in [(rule.field("rule"), true), (rule.field("messageExpression"), false)] {
            if let Some(Err(why)) = source.as_str().map(|text| schema::check_expression(text, schema, is_test)) {
                source.invalid(why);
            }
        }
        rule.field("reason").one_of(&[
            "FieldValueInvalid",
            "FieldValueForbidden",
            "FieldValueRequired",
            "FieldValueDuplicate",
        ]);
    }
    schema.field("properties").pairs().for_each(|(_, property)| node(&property));
    [extra, items].iter().filter(|part| part.as_map().is_some()).for_each(node);
    if let Some(default) = schema.given("default").filter(|_| !schema.has_errors()) {
        Schema::of_part(schema).validate_default(&default);
    }
}

/// What holds for the parts of a schema and for their alternatives alike.
fn keywords(schema: &Cursor) {
    for name in UNSUPPORTED {
        schema.field(name).forbidden_if(true, "not supported in a definition");
    }
    let factor = schema.field("multipleOf");
    factor.ensure(factor.as_float().is_none_or(|factor| factor > 0.0), "must be greater than zero");
    let unique = schema.field("uniqueItems");
    unique.forbidden_if(unique.is_true(), "use x-kubernetes-list-type: set");
    let pattern = schema.field("pattern");
    pattern.ensure(
        pattern.as_str().is_none_or(|text| schema::compile_pattern(text).is_some()),
        "must be a regular expression",
    );
    for list in ["allOf", "anyOf", "oneOf"] {
        schema.field(list).each().for_each(|choice| alternative(&choice, schema));
    }
    schema.given("not").inspect(|choice| alternative(choice, schema));
}

/// An alternative may only restrict values: the structure is given once, outside it.
fn alternative(choice: &Cursor, parent: &Value) {
    keywords(choice);
    let says_type = parent["x-kubernetes-int-or-string"].is_true() || parent["type"].is_null();
    choice.field("type").forbidden_if(!says_type, "give the type outside allOf, anyOf, oneOf and not");
    for field in ["default", "additionalProperties", "nullable"] {
        choice.field(field).forbidden_if(true, "give it outside allOf, anyOf, oneOf and not");
    }
}

fn list_type(schema: &Cursor, sort: &str) {
    let list_type = schema.field("x-kubernetes-list-type");
    list_type.one_of(&["atomic", "set", "map"]).forbidden_if(sort != "array", "allowed only for an array");
    let keys = schema.field("x-kubernetes-list-map-keys");
    let items = &schema["items"];
    for key in keys.exactly_when(list_type.str() == "map", "x-kubernetes-list-type is map").unique(&[]).each() {
        let property = &items["properties"][key.str()];
        if matches!(property["type"].str(), "object" | "array") || property.is_null() {
            key.invalid("must be a scalar property of the items");
        } else if property["default"].is_null() && !items["required"].items().contains(&key) {
            key.report(Problem::Required, "a key must be required in the items, or have a default");
        }
    }
    let is_granular = items["type"] == "object" && items["x-kubernetes-map-type"] != "atomic";
    list_type.ensure(list_type.str() != "set" || !is_granular, "the items of a set must be scalars or atomic");
}
