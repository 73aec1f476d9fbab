// Holds Pods to the Pod Security level that their Namespace's labels ask for, as in
//     pod-security.kubernetes.io/enforce: baseline
// `warn` only warns, `audit` only shows in `setpoint audit`, and `enforce-version: v1.30` and its kin pin a level.

import "lib/pod-security" as levels;

const PREFIX = "pod-security.kubernetes.io/";
const MODES = ["enforce", "warn", "audit"];
const LABELS = (MODES + MODES.map(|mode| `${mode}-version`)).prefixed(PREFIX);
const LATEST = 1000;

// In a Namespace with none of these labels, the script is not even called.
const CONTROLS = #{ kind: ["Pod", "Namespace"], namespaces: LABELS };

fn validate(object, request) {
    if object.kind == "Namespace" {
        return check_labels(object.metadata.labels);
    }
    let labels = lookup("Namespace", object.metadata.namespace).metadata.labels;
    let told = [];
    for mode in MODES.filter(|mode| labels[PREFIX + mode] != () && (mode != "audit" || request.writer == "audit")) {
        let level = labels[PREFIX + mode];
        let version = labels[`${PREFIX}${mode}-version`] ?? "latest";
        for fault in levels::faults(object, level, minor(version) ?? LATEST).except(told) {
            let message = `violates PodSecurity "${level}:${version}": ${fault.message}`;
            // As on Kubernetes, a workload is stored all the same, and then gets no Pods.
            if mode == "enforce" && !request.template { deny(fault.path, message) } else { warn(fault.path, message) }
            told.push(fault);
        }
    }
}

// The 30 of "v1.30", or `()` for what is no version.
fn minor(version) {
    if version == "latest" { LATEST } else if version.starts_with("v1.") { whole_number(version.sub_string(3)) }
}

fn check_labels(labels) {
    for key in labels.keys().filter(|key| key.starts_with(PREFIX)) {
        let path = `metadata.labels[${key}]`;
        if key in MODES.prefixed(PREFIX) {
            if labels[key] !in ["privileged", "baseline", "restricted"] {
                deny(path, "must be privileged, baseline or restricted");
            }
        } else if key in LABELS {
            if minor(labels[key]) == () { deny(path, "must be latest, or a version such as v1.30"); }
        } else {
            warn(path, "Pod Security has no such label; it takes enforce, warn and audit, each also with -version");
        }
    }
}
