//! Reads a folder for a move to Kubernetes: its definitions, and what only Setpoint would take.

use std::collections::BTreeSet;
use std::path::Path;

use super::ineffective::apps_in;
use super::manifest::{self, Document};
use super::scan::scan;
use super::settings::{FROM_ENV_FILE, FROM_FILE};
use super::source_text::{SourceText, locate};
use super::text::{self, MAX_FILE_BYTES};
use crate::kinds::{Registry, is_host_image};
use crate::object::{Diagnostic, KindId, Object, Problem, Value};

/// Gives `visit` each document, and returns the errors of the files that can't be read.
fn each_document(root: &Path, mut visit: impl FnMut(&SourceText, &Document)) -> Vec<Diagnostic> {
    let mut read = |path: &Path| {
        let file = path.display().to_string();
        let text = text::read_bytes(path, MAX_FILE_BYTES).and_then(|bytes| text::decode(&bytes));
        let text = text.map_err(|error| Diagnostic::new(&file, format!("cannot read this file: {error}")))?.text;
        let source = SourceText { file, text };
        manifest::documents(&source).map(|documents| documents.iter().for_each(|document| visit(&source, document)))
    };
    let names: BTreeSet<_> = scan(root, 0).files.into_keys().collect();
    names.iter().filter_map(|name| read(&root.join(name.as_str())).err()).collect()
}

pub fn definitions(root: &Path) -> Vec<Object> {
    let (kinds, mut found) = (Registry::new(), Vec::new());
    each_document(root, |source, document| {
        let kind = kinds.find(&document.api_version, &document.kind);
        let kind = kind.filter(|kind| kind.id == KindId::CUSTOM_RESOURCE_DEFINITION);
        found.extend(
            kind.and_then(|kind| document.manifest(source, kind, None, &mut Vec::new()).ok()).map(|it| it.object),
        );
    });
    found
}

/// Why manifests can't be given to kubectl as they are.
pub fn obstacles(root: &Path, kinds: &Registry) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let unreadable = each_document(root, |source, document| {
        found.extend(faults(document, kinds).into_iter().map(|(field, why)| {
            let message = format!("{}/{} can't move as it is: {why}", document.kind, document.name);
            source.error(locate(&document.node, &field), message)
        }));
    });
    [unreadable, found].concat()
}

/// Each field that is at fault, with the reason and the remedy.
fn faults(document: &Document, kinds: &Registry) -> Vec<(String, String)> {
    let (object, mut faults) = (document.node.to_value(), Vec::new());
    let kind = kinds.find(&document.api_version, &document.kind);
    find_host_processes(&object, "", &mut faults);
    if document.api_version == "setpoint.local/v1" && ["App", "Stack"].contains(&document.kind.as_str()) {
        let apps = apps_in(&document.kind, &object["spec"]);
        for (path, spec) in
            apps.iter().cloned().chain((document.kind == "Stack").then(|| ("spec".into(), &object["spec"])))
        {
            faults.extend(host_process(spec, &path));
            let of_files = ["watch", "envFile", "source"].into_iter().filter(|field| !spec[*field].is_empty());
            faults.extend(
                of_files.map(|field| (format!("{path}.{field}"), format!("`{field}` reads files of this machine"))),
            );
        }
        let why = format!(
            "the cluster has no {}s; pass --enable {}",
            document.kind,
            if document.kind == "App" { "app" } else { "app,stack" }
        );
        faults.extend(kind.is_none().then(|| ("kind".into(), why)));
    }
    for name in
        [FROM_FILE, FROM_ENV_FILE].into_iter().filter(|name| !object["metadata"]["annotations"][*name].is_null())
    {
        let why = format!("nothing reads `{name}` on a cluster; put the data in the manifest");
        faults.push((format!("metadata.annotations[{name}]"), why));
    }
    if object["kind"] == "Node" {
        faults.push(("kind".into(), "a cluster's Nodes register themselves; leave it out".into()));
    }
    if object["kind"] == "PersistentVolumeClaim" && object["spec"]["storageClassName"] == "local" {
        faults.push((
            "spec.storageClassName".into(),
            "the class `local` is this machine's; name one of the cluster's".into(),
        ));
    }
    // Here `8080` and `NO` are text where the schema wants text, but kubectl doesn't look at the schema.
    let errors = kind.zip(object.as_map()).and_then(|(kind, object)| kind.conform(&mut object.clone(), None).err());
    for error in errors.into_iter().flatten().filter(|error| error.problem == Problem::WrongType) {
        let why = format!("kubectl would send `{}` with the wrong type; if it is text, put it in quotes", error.field);
        faults.push((error.field.to_string(), why));
    }
    faults
}

fn find_host_processes(value: &Value, path: &str, faults: &mut Vec<(String, String)>) {
    for (key, child) in value.entries() {
        let path = format!("{path}.{key}");
        find_host_processes(child, &path, faults);
        for (index, item) in child.items().iter().enumerate() {
            let path = format!("{path}[{index}]");
            match key.as_str() {
                "containers" | "initContainers" => faults.extend(host_process(item, &path)),
                _ => find_host_processes(item, &path, faults),
            }
        }
    }
}

fn host_process(container: &Value, path: &str) -> Option<(String, String)> {
    let (field, what) = match container["image"].str() {
        image if is_host_image(image) => ("image", "`image: host`"),
        "" if !container["command"].is_empty() => ("command", "a `command` with no `image`"),
        _ => return None,
    };
    Some((format!("{path}.{field}"), format!("{what} runs a process of this machine; name a container image")))
}
