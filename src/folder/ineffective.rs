//! Finds what a valid manifest says that will not do what it seems to.

use super::manifest::Manifest;
use crate::kinds::pod::{ignored_fields, shell_habits};
use crate::object::{Path, Value};

/// Where the built-in kinds have a Pod's spec.
const POD_SPECS: [&str; 3] = ["spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"];

/// Each field, with what is the matter with it.
pub fn of(Manifest { kind, object, .. }: &Manifest) -> Vec<(String, String)> {
    if kind.is_inert {
        let message = format!("a {} is stored, but has no effect in Setpoint; it takes effect on a cluster", kind.name);
        return vec![("kind".into(), message)];
    }
    let of_kind = kind.warnings(object, None).into_iter();
    let mut found: Vec<_> = of_kind.map(|it| (it.field.to_string(), format!("`{}` {}", it.field, it.detail))).collect();
    if kind.api_version == "setpoint.local/v1" {
        found.extend(apps_in(&kind.name, &object["spec"]).into_iter().flat_map(|(path, spec)| of_app(&path, spec)));
    }
    for path in POD_SPECS.into_iter().filter(|_| !kind.is_custom && !object["spec"].is_null()) {
        let spec = path.parse::<Path>().expect("the paths are written here").first(object).clone();
        found.extend(of_pod(&spec).into_iter().map(|(field, message)| (format!("{path}.{field}"), message)));
    }
    found
}

fn of_pod(spec: &Value) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for list in ["initContainers", "containers"] {
        for (index, container) in spec[list].items().iter().enumerate() {
            let ignored = ignored_fields(spec, container).into_iter().map(|field| {
                let message =
                    format!("`{field}` has no effect on this container in Setpoint; it takes effect on a cluster");
                (field, message)
            });
            let all = ignored.chain(shell_habits(container));
            found.extend(all.map(|(field, message)| (format!("{list}[{index}].{field}"), message)));
        }
    }
    for (index, volume) in spec["volumes"].items().iter().enumerate() {
        let set = ["sizeLimit", "medium"].into_iter().filter(|field| !volume["emptyDir"][*field].is_empty());
        found.extend(set.map(|field| {
            let message = format!("`emptyDir.{field}` has no effect in Setpoint, whose volumes are plain folders");
            (format!("volumes[{index}].emptyDir.{field}"), message)
        }));
    }
    found
}

/// The spec of an App, or of each App of a Stack, with its path.
pub fn apps_in<'a>(kind: &str, spec: &'a Value) -> Vec<(String, &'a Value)> {
    match kind {
        "App" => vec![("spec".into(), spec)],
        "Stack" => spec["apps"].entries().iter().map(|(name, entry)| (format!("spec.apps[{name}]"), entry)).collect(),
        _ => Vec::new(),
    }
}

/// An App is like a container whose `env` is a map, and whose `command` may be a line for a shell.
fn of_app(path: &str, spec: &Value) -> Vec<(String, String)> {
    let (variables, mut container) = (spec["env"].entries(), spec.as_map().cloned().unwrap_or_default());
    let entries = variables.iter().map(|(name, value)| value!({ "name": name, "value": value }));
    container.set("env", entries.collect::<Value>());
    let in_app = |(field, message): (String, String)| {
        let index = field.strip_prefix("env[").and_then(|rest| rest.trim_end_matches(']').parse::<usize>().ok());
        (index.map_or(format!("{path}.{field}"), |index| format!("{path}.env[{}]", variables[index].0)), message)
    };
    shell_habits(&container.into()).into_iter().map(in_app).collect()
}
