//! OpenAPI v3: the schemas that `kubectl explain` shows, and enough of the paths for clients to leave validation to
//! the server.

use super::descriptions;
use super::discovery::split;
use super::route::root;
use crate::kinds::{Kind, Registry};
use crate::object::{Map, Value};

pub fn index(kinds: &Registry) -> Value {
    let mut paths = Map::new();
    for root in kinds.served().iter().map(|kind| root(&kind.api_version)) {
        paths.set(&root, map! { "serverRelativeURL": format!("/openapi/v3/{root}") });
    }
    value!({ "paths": paths })
}

pub fn document(kinds: &Registry, api_version: &str) -> Option<Value> {
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for kind in kinds.served().iter().filter(|kind| kind.api_version == api_version) {
        let (group, version) = split(api_version);
        let identity = value!({ "group": group, "version": version, "kind": &kind.name });
        let name = schema_name(kind);
        let mut schema = kind.schema().open_api();
        descriptions::add(kind, &mut schema);
        schema.map_mut().set("x-kubernetes-group-version-kind", vec![identity.clone()]);
        schemas.set(&name, schema);

        let reference = value!({ "schema": { "$ref": format!("#/components/schemas/{name}") } });
        let responses = value!({ "200": { "description": "OK", "content": { "application/json": reference } } });
        let operation = |action: &str, parameters: Value| {
            value!({
                "x-kubernetes-action": action,
                "x-kubernetes-group-version-kind": &identity,
                "parameters": parameters,
                "responses": &responses,
            })
        };
        let option = |name| value!({ "name": name, "in": "query", "schema": { "type": "string" } });
        let options: Value = ["dryRun", "fieldManager", "fieldValidation"].into_iter().map(option).collect();
        let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
        let collection = format!("/{}{scope}/{}", root(api_version), kind.plural);
        // With no `requestBody`, kubectl builds patches from its own types, which are the ones it gets right.
        let one = map! { "get": operation("get", value!([])), "patch": operation("patch", options.clone()) };
        paths.set(format!("{collection}/{{name}}"), one);
        paths.set(collection, map! { "post": operation("post", options) });
    }
    (!paths.is_empty()).then(|| {
        value!({
            "openapi": "3.0.0",
            "info": { "title": "Setpoint", "version": env!("CARGO_PKG_VERSION") },
            "paths": paths,
            "components": { "schemas": schemas },
        })
    })
}

/// Such as `io.k8s.api.apps.v1.Deployment` or `com.example.v1.Website`.
fn schema_name(kind: &Kind) -> String {
    let package = match kind.group() {
        group if kind.is_custom => group.rsplit('.').collect::<Vec<_>>().join("."),
        "" => "io.k8s.api.core".into(),
        group => format!("io.k8s.api.{}", group.split('.').next().unwrap_or(group)),
    };
    format!("{package}.{}.{}", kind.version(), kind.name)
}
