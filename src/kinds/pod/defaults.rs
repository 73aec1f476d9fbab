//! Defaults for the types that a Pod is made of.

use crate::kinds::schema::{self, Defaulter, Schema};
use crate::object::{Map, Quantity, Value};

const READABLE: i64 = 0o644;

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.PodSpec", spec),
    ("core.v1.Container", container),
    ("core.v1.EphemeralContainer", container),
    ("core.v1.ResourceRequirements", |resources| {
        resources.update("limits", round_up_to_millis);
        resources.update("requests", round_up_to_millis);
    }),
    ("core.v1.Probe", |probe| {
        for (field, value) in
            [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
        {
            probe.set_default(field, value);
        }
    }),
    ("core.v1.HTTPGetAction", |action| {
        action.set_default("path", "/");
        action.set_default("scheme", "HTTP");
    }),
    ("core.v1.GRPCAction", |action| action.set_default("service", "")),
    ("core.v1.ObjectFieldSelector", |selector| selector.set_default("apiVersion", "v1")),
    ("core.v1.FileKeySelector", |selector| selector.set_default("optional", false)),
    ("core.v1.Volume", |volume| {
        if volume.keys().all(|key| key == "name") {
            volume.set("emptyDir", Map::new());
        }
    }),
    ("core.v1.HostPathVolumeSource", |source| source.set_default("type", "")),
    ("core.v1.SecretVolumeSource", file_mode),
    ("core.v1.ConfigMapVolumeSource", file_mode),
    ("core.v1.DownwardAPIVolumeSource", file_mode),
    ("core.v1.ProjectedVolumeSource", file_mode),
    ("core.v1.ServiceAccountTokenProjection", |token| token.set_default("expirationSeconds", 3600)),
    ("core.v1.PodStatus", status),
];

/// A Pod template as it would be stored today. Two templates ask for the same Pods if these are equal.
pub fn default_template(template: &Map) -> Map {
    let mut template = template.clone();
    if let Some(shape) = Schema::builtin("core.v1.PodTemplateSpec") {
        schema::conform(&shape, &mut template, None);
        schema::fill(&shape, &mut template, None);
    }
    template
}

fn file_mode(source: &mut Map) {
    source.set_default("defaultMode", READABLE);
}

fn spec(spec: &mut Map) {
    for (field, value) in
        [("dnsPolicy", "ClusterFirst"), ("restartPolicy", "Always"), ("schedulerName", "default-scheduler")]
    {
        spec.set_default(field, value);
    }
    spec.set_default("terminationGracePeriodSeconds", 30);
    if !spec.contains("securityContext") {
        spec.set("securityContext", Map::new());
    }
    // `serviceAccount` is the field's old name, and always says the same.
    if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
        spec.set("serviceAccountName", &account);
        spec.set("serviceAccount", account);
    }
}

fn container(container: &mut Map) {
    if container.contains("command") {
        container.set_default("image", "host");
    }
    if !container.contains("imagePullPolicy") {
        container.set("imagePullPolicy", if is_latest(container["image"].str()) { "Always" } else { "IfNotPresent" });
    }
    container.set_default("terminationMessagePath", "/dev/termination-log");
    container.set_default("terminationMessagePolicy", "File");
}

/// Whether the image is well formed, and has the tag `latest` or neither tag nor digest.
fn is_latest(image: &str) -> bool {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let last = name.rsplit('/').next().unwrap_or(name);
    let (repository, tag) = last.split_once(':').unwrap_or((last, ""));
    let starts_well = |text: &str| text.starts_with(|c: char| c.is_ascii_alphanumeric());
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c);
    starts_well(name)
        && starts_well(repository)
        && repository.chars().all(allowed)
        && (tag == "latest" || (tag.is_empty() && digest.is_empty()))
}

fn round_up_to_millis(amounts: &mut Map) {
    for (name, amount) in amounts.clone().iter() {
        // Only these spellings can be finer than a thousandth.
        if amount.str().ends_with(['u', 'n']) || amount.str().contains("e-") {
            amounts.set(name, Quantity::from_millis(Quantity::or_zero(amount).millis()));
        }
    }
}

/// Keeps `podIP` and `hostIP` equal to the first of `podIPs` and `hostIPs`.
fn status(status: &mut Map) {
    if let Some(address) = status.get("podIP").cloned() {
        if status["podIPs"][0]["ip"] != address {
            status.set("podIPs", value!([{ "ip": address }]));
        }
    } else {
        status.set_or_remove("podIP", status["podIPs"][0]["ip"].clone());
    }
}

/// Defaults that a Pod gets and a template does not.
pub fn pod_only(spec: &mut Map) {
    spec.set_default("enableServiceLinks", true);
    if spec["terminationGracePeriodSeconds"].int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }
    let host_network = spec["hostNetwork"].is_true();
    for list in ["initContainers", "containers"] {
        spec.update_each(list, |container| {
            container.update("resources", requests_from_limits);
            if host_network {
                container.update_each("ports", |port| port.set_default("hostPort", port["containerPort"].clone()));
            }
        });
    }
    if !spec["resources"]["limits"].is_empty() {
        let containers = super::resources::of_containers(&Value::from(&*spec), "requests");
        spec.update("resources", |resources| {
            for (name, amount) in containers.into_iter().filter(|(name, _)| name == "cpu" || name == "memory") {
                resources.child("requests").set_default(&name, amount);
            }
            requests_from_limits(resources);
        });
    }
}

fn requests_from_limits(resources: &mut Map) {
    for (name, limit) in resources["limits"].clone().entries() {
        if resources["requests"][name.as_str()].is_null() {
            resources.child("requests").set(name, limit);
        }
    }
}
