//! From the short description of a kind in `CONTROLS` to a whole CustomResourceDefinition.

use super::options::names as names_in;
use crate::kinds::Registry;
use crate::object::{KindId, Map, Path, PathStep, Value, nearest, patch};

/// The keys of `CONTROLS` that describe a kind.
pub const KEYS: [&str; 8] = ["schema", "status", "scope", "plural", "short_names", "columns", "scale", "old_versions"];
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
        "schema": { "openAPIV3Schema": whole_schema(controls)? },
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
    let columns = columns(&controls["columns"], &served["schema"]["openAPIV3Schema"])?;
    served.set_or_remove("additionalPrinterColumns", columns);
    let old_versions =
        names_in(&controls["old_versions"]).filter(|old| old.iter().all(|it| it != version && !it.contains('/')));
    let mut versions = vec![served.clone()];
    for name in old_versions.ok_or("`old_versions` lists the versions before this one, as in [\"v1\"]")? {
        versions.push(patch::merge(&served, &map! { "name": name, "storage": false }));
    }
    Ok(Some(map! {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": { "group": group, "names": names, "scope": controls["scope"].as_str().unwrap_or("Namespaced"), "versions": versions },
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
fn whole_schema(controls: &Map) -> Result<Map, String> {
    let schema = &controls["schema"];
    let is_open_api = is_open_api(schema);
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
    if !controls["status"].is_null() {
        properties.set("status", status_schema(&controls["status"], controls["scale"].is_true())?);
    }
    properties.set_default("status", map! { "type": "object", KEEPS_ALL: true });
    // So that a script can read `object.spec.x` whatever the manifest left out.
    if properties["spec"]["required"].is_empty() {
        properties.child("spec").set_default("default", Map::new());
    } else {
        whole.set_default("required", value!(["spec"]));
    }
    Ok(whole)
}

fn is_open_api(schema: &Value) -> bool {
    schema["type"] == "object" && schema["properties"].as_map().is_some()
}

/// The fields that the script lists, and those that are written for it.
fn status_schema(status: &Value, has_scale: bool) -> Result<Map, String> {
    let mut schema = match status {
        _ if is_open_api(status) => field_schema(status)?,
        Value::Map(_) => field_schema(&value!({ "type": "object", "properties": status }))?,
        _ => return Err("`status` is a map of the fields of status, such as #{ phase: \"string\" }".into()),
    };
    let condition = value!({ "properties": {
        "lastTransitionTime": "string", "message": "string", "observedGeneration": "integer",
        "reason": "string", "status": "string", "type": "string",
    } });
    let usual = value!({ "conditions": { "type": "array", "items": condition }, "observedGeneration": "integer" });
    let of_scale = if has_scale { value!({ "replicas": "integer", "selector": "string" }) } else { Value::Null };
    for (name, field) in usual.entries().iter().chain(of_scale.entries()) {
        schema.child("properties").set_default(name, field_schema(field)?);
    }
    Ok(schema)
}

/// OpenAPI, with three shorthands: a type's name alone, `required: true` on the field, and `type` left out.
fn field_schema(field: &Value) -> Result<Map, String> {
    let mut schema = match field {
        Value::Str(name) => map! { "type": name },
        Value::Map(schema) => schema.clone(),
        _ => {
            return Err(format!(
                "in a schema, {field} should be a type's name, or a map such as #{{ type: \"integer\", \"default\": 1 }}"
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

fn columns(columns: &Value, schema: &Value) -> Result<Option<Vec<Map>>, String> {
    const FORM: &str = "`columns` is a list of paths, or of maps such as #{ name: \"URL\", path: \"status.url\" }";
    let column = |column: &Value| {
        let path = column.as_str().or(column["path"].as_str()).ok_or(FORM)?.trim_start_matches('.');
        let (json_path, last_key) = json_path(path, schema);
        let name = column["name"].as_str().map_or(last_key, String::from);
        Ok::<_, String>(
            map! { "jsonPath": json_path, "name": name, "type": column["type"].as_str().unwrap_or("string") },
        )
    };
    if columns.is_null() {
        return Ok(None);
    }
    let age = map! { "jsonPath": ".metadata.creationTimestamp", "name": "Age", "type": "date" };
    columns.as_list().ok_or(FORM)?.iter().map(column).chain([Ok(age)]).collect::<Result<_, _>>().map(Some)
}

/// A path as filters take it, spelt as JSONPath, and its last key. One that is JSONPath already stays as it is.
fn json_path(text: &str, mut schema: &Value) -> (String, String) {
    let is_json_path = ["[?", "[*", "['", "[\"", "[-", ":", "\\"].iter().any(|sign| text.contains(sign));
    let Some(path) = text.parse::<Path>().ok().filter(|_| !is_json_path) else {
        return (format!(".{text}"), text.rsplit('.').next().unwrap_or_default().into());
    };
    let (mut spelt, mut last_key) = (String::new(), "");
    for step in path.steps() {
        if matches!(step, PathStep::Key(_)) && schema["type"] == "array" {
            (spelt, schema) = (spelt + "[*]", &schema["items"]);
        }
        (spelt, schema) = match step {
            PathStep::Key(key) => {
                last_key = key;
                (format!("{spelt}.{}", key.replace('.', "\\.")), &schema["properties"][key.as_str()])
            }
            PathStep::Position(position) => (format!("{spelt}[{position}]"), &schema["items"]),
            PathStep::Having(key, wanted) => {
                let is_text =
                    !matches!(schema["items"]["properties"][key.as_str()]["type"].str(), "boolean" | "integer");
                let quote = if is_text { "\"" } else { "" };
                (format!("{spelt}[?(@.{key}=={quote}{wanted}{quote})]"), &schema["items"])
            }
        };
    }
    (spelt, last_key.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_columns_path_becomes_json_path() {
        let port = value!({ "properties": { "port": { "type": "integer" } } });
        let schema = value!({ "properties": { "ports": { "type": "array", "items": port } } });
        for (path, expected) in [
            ("status.conditions[type=Ready].status", r#".status.conditions[?(@.type=="Ready")].status"#),
            ("metadata.labels[a.io/b]", r".metadata.labels.a\.io/b"),
            ("ports.name", ".ports[*].name"),
            ("ports[port=80].name", ".ports[?(@.port==80)].name"),
            ("ports[1]", ".ports[1]"),
            (r#"a[?(@.b=="c")].d"#, r#".a[?(@.b=="c")].d"#),
        ] {
            assert_eq!(super::json_path(path, &schema).0, expected);
        }
    }

    #[test]
    fn plurals_follow_english_endings() {
        let kinds = ["Website", "Policy", "Gateway", "Class", "Box", "Batch"];
        assert_eq!(kinds.map(super::plural_of), ["websites", "policies", "gateways", "classes", "boxes", "batches"]);
    }
}
