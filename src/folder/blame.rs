//! Puts a write that a controller could not make down to the line of the file that asked for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::file::{MOST_ERRORS, ParsedFile};
use super::manifest::Manifest;
use super::source_text::locate_fault;
use super::{FILE_ANNOTATION, Unsaved, shown};
use crate::object::{self, Diagnostic, KindId, Object, ObjectKey};
use crate::store::{Fault, Query, RefusedWrite, Store};

/// Stands for a rule's name in what `invalid_apps` gives.
const FAILED: &str = "its controller";

/// The Apps and Sources that their controller has given up on for one field, which the reason names, as in `InvalidAfter`. Such a fault
/// depends on other objects or on files, so no rule can refuse it.
pub fn invalid_apps(store: &Store) -> Vec<RefusedWrite> {
    let fault_of = |(kind, app): (KindId, Object)| {
        let failed = Some(app.condition("Failed")).filter(|failed| failed["status"] == "True")?;
        let (first, rest) = failed["reason"].str().strip_prefix("Invalid")?.split_at_checked(1)?;
        let fault = Fault::new(&FAILED.into(), format!("spec.{}{rest}", first.to_lowercase()), failed["message"].str());
        Some(RefusedWrite { subject: app.key(kind), kind, faults: vec![fault] })
    };
    let kinds = ["App", "Source"].map(|name| KindId::new("setpoint.local", name));
    kinds
        .into_iter()
        .flat_map(|kind| store.list(&Query::all(kind)).into_iter().map(move |it| (kind, it)))
        .filter_map(fault_of)
        .collect()
}

/// An error for each fault, in the file that defines the topmost owner. There is none for what no file is behind.
pub fn blame(store: &Store, root: &Path, refused: &[RefusedWrite]) -> Vec<Diagnostic> {
    blame_unsaved(store, root, &Unsaved::new(), refused)
}

pub fn blame_unsaved(store: &Store, root: &Path, unsaved: &Unsaved, refused: &[RefusedWrite]) -> Vec<Diagnostic> {
    let mut by_file = BTreeMap::<String, Vec<_>>::new();
    for write in refused {
        let mut owners = with_owners(store, &write.subject);
        if !is_superseded(&owners)
            && let Some((key, top)) = owners.pop()
            && let Some(file) = top.annotation(FILE_ANNOTATION)
        {
            let below = owners.pop().map(|(below, _)| below.name);
            by_file.entry(file.into()).or_default().push((key, below, write));
        }
    }
    let mut errors = Vec::new();
    for (name, writes) in by_file {
        let (path, shown) = (root.join(&name), shown(root, &name));
        let Ok(parsed) = ParsedFile::read(&path, unsaved.get(&name), shown, store.kinds(), Duration::ZERO) else {
            continue;
        };
        for (key, below, write) in writes.into_iter().take(MOST_ERRORS) {
            let Some((number, manifest)) = parsed.manifests.iter().find(|(_, it)| it.key == key) else { continue };
            errors.extend(parsed.document(*number).into_iter().flat_map(|document| {
                write.faults.iter().map(|fault| {
                    let at =
                        locate_fault(&document.node, &source_of(&fault.path, write.kind, manifest, below.as_deref()));
                    parsed.source.error(
                        at,
                        match write.kind == write.subject.kind && fault.rule == FAILED {
                            true => format!("{} can't run: {}", write.subject, fault.message),
                            false => format!("{key} makes a {} that is refused by {fault}", write.kind.name()),
                        },
                    )
                })
            }));
        }
    }
    Diagnostic::in_order(errors)
}

/// Whether the first is a ReplicaSet that its Deployment has moved on from. The file may have been mended since.
fn is_superseded(owners: &[(ObjectKey, Object)]) -> bool {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    matches!(owners, [(key, set), (_, owner), ..]
        if key.kind == KindId::REPLICA_SET && set.annotation(REVISION) != owner.annotation(REVISION))
}

/// The object, then its controlling owner, and so on up.
fn with_owners(store: &Store, key: &ObjectKey) -> Vec<(ObjectKey, Object)> {
    let Some(object) = store.get(key) else { return Vec::new() };
    let owners = if object.controller().is_some() { store.owners_of(&object) } else { Vec::new() };
    [(key.clone(), object)].into_iter().chain(owners).collect()
}

/// The field of the manifest that the field at `path` of what it makes most likely comes from. Empty if there is none.
/// `below` names what the manifest's object has made on the way to that.
fn source_of(path: &str, made: KindId, manifest: &Manifest, below: Option<&str>) -> String {
    let has = |path: &str| path.parse::<object::Path>().is_ok_and(|path| !path.first(&manifest.object).is_null());
    let template =
        ["spec.template", "spec.jobTemplate.spec.template"].into_iter().find(|it| made == KindId::POD && has(it));
    // An App's `image` becomes a container's.
    let entry = below.map(|name| format!("spec.apps[{name}]")).filter(|entry| has(entry));
    let fields = path.rsplit('.').map(|field| field.split('[').next().unwrap_or(field));
    let namesakes = fields
        .flat_map(|field| entry.iter().map(String::as_str).chain(["spec"]).map(move |it| format!("{it}.{field}")));
    match template {
        _ if entry.is_some() => namesakes.clone().find(|it| has(it)).or(entry.clone()).unwrap_or_default(),
        Some(template) => format!("{template}.{path}"),
        None if path.starts_with("metadata.") || has(path) => path.into(),
        None => namesakes.into_iter().find(|it| has(it)).unwrap_or_default(),
    }
}
