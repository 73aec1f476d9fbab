//! Objects saved by `kubectl get -o yaml`, without what belonged to the server that they came from.

use crate::object::{KindId, Object, Value};

const SERVER_METADATA: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

const SERVER_ANNOTATIONS: &[&str] = &[
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    super::FILE_ANNOTATION,
    super::cascade::PRUNED_ANNOTATION,
];

pub fn strip(object: &mut Object, kind: KindId) {
    let was_exported = ["uid", "resourceVersion"].iter().any(|field| !object.metadata()[*field].is_empty());
    object.update("metadata", |metadata| metadata.retain(|field, _| !SERVER_METADATA.contains(&field)));
    // A declared Node has no agent to report its capacity.
    if kind != KindId::NODE {
        object.remove("status");
    }
    if !was_exported {
        return;
    }
    object.update("metadata", |metadata| {
        // The owners' uids mean nothing here, and the garbage collector would delete the object for them.
        metadata.retain(|field, _| field != "ownerReferences" && field != "finalizers");
        metadata.update("annotations", |annotations| {
            annotations.retain(|key, _| !SERVER_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
        });
    });
    for path in assigned_fields(object, kind) {
        object.set_at(path, Value::Null);
    }
}

/// What the other server chose for the object, and this one has to choose afresh.
fn assigned_fields(object: &Object, kind: KindId) -> &'static [&'static [&'static str]] {
    let spec = &object["spec"];
    if kind == KindId::SERVICE && spec["clusterIP"] != "None" {
        &[&["spec", "clusterIP"], &["spec", "clusterIPs"]]
    } else if kind == KindId::POD {
        &[&["spec", "nodeName"]]
    } else if kind == KindId::PERSISTENT_VOLUME_CLAIM && spec["volumeName"].str().starts_with("pvc-") {
        &[&["spec", "volumeName"]]
    } else if kind == KindId::PERSISTENT_VOLUME {
        &[&["spec", "claimRef", "uid"], &["spec", "claimRef", "resourceVersion"]]
    } else if kind == KindId::JOB && !spec["manualSelector"].is_true() {
        &[
            &["spec", "selector"],
            &["metadata", "labels", "controller-uid"],
            &["metadata", "labels", "batch.kubernetes.io/controller-uid"],
            &["spec", "template", "metadata", "labels", "controller-uid"],
            &["spec", "template", "metadata", "labels", "batch.kubernetes.io/controller-uid"],
        ]
    } else {
        &[]
    }
}
