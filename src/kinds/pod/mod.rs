//! Pods and their templates.

mod columns;
mod container;
mod defaults;
pub mod health;
mod image;
mod ineffective;
pub(super) mod placement;
pub mod resources;
mod spec;
mod update;
pub(super) mod volumes;

use jiff::Timestamp;

pub(super) use columns::{CONTAINERS, IMAGES, template_field};
pub(super) use container::{PROTOCOLS, port as validate_port};
pub(super) use defaults::DEFAULTS;
pub use defaults::default_template;
pub use image::is_host_image;
pub use ineffective::{ignored_fields, shell_habits};
pub(super) use spec::{validate_template, validate_template_with, warn as warn_spec, warn_template};

use super::Part;
use super::check::Cursor;
use super::columns::Cell;
use super::names;
use super::rules::{Rules, WITH_GENERATION};
use crate::object::{Object, condition};

pub(super) static POD: Rules = Rules {
    prepare,
    prepare_part,
    validate,
    validate_status,
    validate_part: update::validate_part,
    grace_period,
    health: health::of,
    warn: |pod| spec::warn(&pod.field("spec")),
    columns: columns::POD,
    wide_columns: columns::POD_WIDE,
    selectable: &[
        "spec.nodeName",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.serviceAccountName",
        "spec.hostNetwork",
        "status.phase",
        "status.podIP",
        "status.nominatedNodeName",
    ],
    ..WITH_GENERATION
};

pub(super) static TEMPLATE: Rules = Rules {
    validate: |object| validate_template(&object.field("template")),
    columns: &[
        ("Containers", Cell::Computed(|object| template_field(&object["template"], "name"))),
        ("Images", Cell::Computed(|object| template_field(&object["template"], "image"))),
        ("Pod Labels", Cell::Computed(|object| super::columns::labels(&object["template"]["metadata"]["labels"]))),
    ],
    ..WITH_GENERATION
};

/// Whether the Pod has stopped for good.
pub fn is_finished(pod: &Object) -> bool {
    matches!(pod["status"]["phase"].str(), "Succeeded" | "Failed")
}

fn prepare(pod: &mut Object, old: Option<&Object>, now: Timestamp) {
    if old.is_some_and(|old| old["spec"].ptr_eq(&pod["spec"])) {
        return;
    }
    pod.update("spec", defaults::pod_only);
    if old.is_none() {
        let labels = pod.labels().clone();
        pod.update("spec", |spec| placement::resolve_label_keys(spec, &labels));
        let mut status = map! { "phase": "Pending", "qosClass": resources::qos_class(&pod["spec"]) };
        if !pod["spec"]["schedulingGates"].is_empty() {
            let gated = map! {
                "type": "PodScheduled",
                "status": "False",
                "reason": "SchedulingGated",
                "message": "The Pod waits until its scheduling gates are removed",
            };
            condition::set(&mut status, gated, now);
        }
        pod.set("status", status);
    }
}

fn prepare_part(pod: &mut Object, old: Option<&Object>, part: Part) {
    match (part, old) {
        (Part::Status, Some(old)) => {
            // A Node's status write may leave these out, and must not change them.
            pod.set_at(&["metadata", "ownerReferences"], &old.metadata()["ownerReferences"]);
            if pod["status"]["qosClass"].is_null() {
                pod.set_at(&["status", "qosClass"], &old["status"]["qosClass"]);
            }
        }
        (Part::Resize, _) => pod.update("spec", defaults::pod_only),
        _ => {}
    }
}

fn validate(pod: &Cursor) {
    let spec = pod.field("spec");
    if !spec.changed() {
        return;
    }
    spec::validate(&spec, &[]);
    for list in ["initContainers", "containers"] {
        for container in spec.field(list).each() {
            let image = container.field("image");
            image.ensure(image.str().trim() == image.str(), "must not start or end with a space");
        }
    }
    let gated = !spec["schedulingGates"].is_empty();
    spec.field("nodeName").forbidden_if(gated, "can't be set while the Pod has scheduling gates");
    if pod.is_update {
        update::validate(&spec);
    } else {
        spec.field("ephemeralContainers").forbidden_if(true, "can only be added later, through their subresource");
    }
}

fn validate_status(pod: &Cursor) {
    let status = pod.field("status");
    status.field("nominatedNodeName").syntax(names::dns_subdomain);
    status.field("observedGeneration").at_least(0);
    status.field("qosClass").set_once();
    for list in ["podIPs", "hostIPs"] {
        for address in status.field(list).at_most(2).each() {
            address.field("ip").syntax(names::ip);
        }
    }
    for condition in status.field("conditions").each() {
        condition.field("type").syntax(names::qualified);
    }
}

fn grace_period(pod: &Object, requested: Option<i64>) -> i64 {
    if pod["spec"]["nodeName"].is_empty() || is_finished(pod) {
        return 0;
    }
    match requested.unwrap_or_else(|| pod["spec"]["terminationGracePeriodSeconds"].int()) {
        ..0 => 1,
        seconds => seconds,
    }
}
