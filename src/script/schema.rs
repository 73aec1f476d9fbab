//! From the short description of a kind in `CONTROLS` to a whole CustomResourceDefinition.

use crate::kinds::Registry;
use crate::object::{KindId, Map, Value, nearest};

/// The keys of `CONTROLS` that describe a kind.
pub const KEYS: [&str; 6] = ["schema", "scope", "plural", "short_names", "columns", "scale"];
const KEEPS_ALL: &str = "x-kubernetes-preserve-unknown-fields";

/// `None` if the kind is built in.
pub fn implied_by(controls: &Map) -> Result<Option<Map>, String> {
    let (api_version, kind) = (controls["apiVersion"].str(), controls["kind"].str());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let built_in = Registry::new();
    if built_in.find(api_version, kind).is_some() {
        return match KEYS.iter().find(|key| controls.contains(key)) {
            Some(key) => Err(format!("{kind} is built in, so `{key}` can't change it; remove it")),
            None => Ok(None),
        };
    }
    if !group.contains('.') || built_in.by_id(KindId::new(group, kind)).is_some() {
        let kinds = built_in.stored();
        let meant = nearest(kind, kinds.iter().map(|known| known.name.as_str())).and_then(|name| built_in.named(name));
        return Err(match meant {
            Some(it) => format!("there is no {kind} in {api_version}; did you mean {} in {}?", it.name, it.api_version),
            None => "a new kind needs an `apiVersion` with a domain, such as \"example.com/v1\"".into(),
        });
    }
    let plural = controls["plural"].as_str().map_or_else(|| plural_of(kind), String::from);
    let mut names = map! { "kind": kind, "plural": &plural, "singular": kind.to_lowercase() };
    names.set_or_remove("shortNames", &controls["short_names"]);
    let mut served = map! {
        "name": version,
        "schema": { "openAPIV3Schema": whole_schema(&controls["schema"])? },
        "served": true,
        "storage": true,
        "subresources": { "status": {} },
    };
    if controls["scale"].is_true() {
        let paths = map! {
            "labelSelectorPath": ".status.selector",
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        };
        served.child("subresources").set("scale", paths);
    }
    served.set_or_remove("additionalPrinterColumns", columns(&controls["columns"])?);
    Ok(Some(map! {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": { "group": group, "names": names, "scope": controls["scope"].as_str().unwrap_or("Namespaced"), "versions": [served] },
    }))
}

pub fn plural_of(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| name.ends_with(ending)) => format!("{name}es"),
        _ => format!("{name}s"),
    }
}

/// `schema` lists the fields of `spec`, or else is a whole OpenAPI schema of `spec` or of the object.
fn whole_schema(schema: &Value) -> Result<Map, String> {
    let is_open_api = schema["type"] == "object" && schema["properties"].as_map().is_some();
    let mut whole = match schema {
        Value::Null => map! { "properties": { "spec": { "type": "object", KEEPS_ALL: true } }, "type": "object" },
        Value::Map(_) if is_open_api && !schema["properties"]["spec"].is_null() => field_schema(schema)?,
        Value::Map(_) if is_open_api => map! { "properties": { "spec": field_schema(schema)? }, "type": "object" },
        Value::Map(_) => {
            map! { "properties": { "spec": field_schema(&value!({ "properties": schema }))? }, "type": "object" }
        }
        _ => return Err("`schema` is a map of the fields of spec, such as #{ replicas: \"integer\" }".into()),
    };
    let properties = whole.child("properties");
    properties.set_default("status", map! { "type": "object", KEEPS_ALL: true });
    // So that a script can read `object.spec.x` whatever the manifest left out.
    if properties["spec"]["required"].is_empty() {
        properties.child("spec").set_default("default", Map::new());
    } else {
        whole.set_default("required", value!(["spec"]));
    }
    Ok(whole)
}

/// OpenAPI, with three shorthands: a type's name alone, `required: true` on the field, and `type` left out.
fn field_schema(field: &Value) -> Result<Map, String> {
    let mut schema = match field {
        Value::Str(name) => map! { "type": name },
        Value::Map(schema) => schema.clone(),
        _ => {
            return Err(format!(
                "in `schema`, {field} should be a type's name, or a map such as #{{ type: \"integer\", \"default\": 1 }}"
            ));
        }
    };
    let mut required = field["required"].items().to_vec();
    for (name, inner) in field["properties"].entries() {
        schema.child("properties").set(name, field_schema(inner)?);
        schema.set_default("type", "object");
        required.extend(inner["required"].is_true().then(|| name.into()));
    }
    schema.set_or_remove("required", Some(required).filter(|names| !names.is_empty()));
    for key in
        ["items", "additionalProperties"].into_iter().filter(|key| matches!(field[*key], Value::Str(_) | Value::Map(_)))
    {
        schema.set(key, field_schema(&field[key])?);
    }
    match schema["type"].str() {
        "array" => schema.set_default("items", map! { KEEPS_ALL: true }),
        "object" if !schema.contains("properties") && !schema.contains("additionalProperties") => {
            schema.set(KEEPS_ALL, true)
        }
        _ => {}
    }
    Ok(schema)
}

fn columns(columns: &Value) -> Result<Option<Vec<Map>>, String> {
    const FORM: &str = "`columns` is a list of paths, or of maps such as #{ name: \"URL\", path: \"status.url\" }";
    let column = |column: &Value| {
        let path = column.as_str().or(column["path"].as_str()).ok_or(FORM)?.trim_start_matches('.');
        let name = column["name"].as_str().or(path.rsplit('.').next());
        Ok::<_, String>(
            map! { "jsonPath": format!(".{path}"), "name": name, "type": column["type"].as_str().unwrap_or("string") },
        )
    };
    if columns.is_null() {
        return Ok(None);
    }
    let age = map! { "jsonPath": ".metadata.creationTimestamp", "name": "Age", "type": "date" };
    columns.as_list().ok_or(FORM)?.iter().map(column).chain([Ok(age)]).collect::<Result<_, _>>().map(Some)
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_follow_english_endings() {
        let kinds = ["Website", "Policy", "Gateway", "Class", "Box", "Batch"];
        assert_eq!(kinds.map(super::plural_of), ["websites", "policies", "gateways", "classes", "boxes", "batches"]);
    }
}
