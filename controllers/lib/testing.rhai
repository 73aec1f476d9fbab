// Short ways to say the usual things in tests: objects with their required fields filled in, and common edits.

import "lib/pods" as pods;

// Annotations that tell the simulated Nodes what is to become of a Pod.
export const UNREADY = #{ "setpoint.local/simulate": "unready" };
export const FAILS = #{ "setpoint.local/simulate": "failed" };
export const SLOW = #{ "setpoint.local/simulate-after": "10s", "setpoint.local/simulate-stopping": "5s" };

fn object(api_version, kind, name, fields) {
    #{ apiVersion: api_version, kind: kind, metadata: #{ name: name } }.merged(fields)
}

// A Pod template with the label `app: web`.
fn template(annotations) {
    let container = #{ name: "main", image: "web:1", resources: #{ requests: #{ cpu: "100m" } } };
    #{ metadata: #{ labels: #{ app: "web" }, annotations: annotations }, spec: #{ containers: [container] } }
}

fn pod(name, fields) {
    object("v1", "Pod", name, template(#{})).merged(fields)
}

fn node(name, fields) {
    object("v1", "Node", name, fields)
}

// A Deployment, ReplicaSet, StatefulSet or DaemonSet named "web".
fn workload(kind, annotations, spec) {
    let usual = #{ selector: #{ matchLabels: #{ app: "web" } }, template: template(annotations) };
    object("apps/v1", kind, "web", #{ spec: usual.merged(spec) })
}

fn job_spec(annotations, spec) {
    #{ template: template(annotations).merged(#{ spec: #{ restartPolicy: "Never" } }) }.merged(spec)
}

fn job(annotations, spec) {
    object("batch/v1", "Job", "web", #{ spec: job_spec(annotations, spec) })
}

fn service(spec) {
    object("v1", "Service", "web", #{ spec: #{ selector: #{ app: "web" }, ports: [#{ port: 80 }] }.merged(spec) })
}

fn claim(name, spec) {
    let usual = #{ accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: "1Gi" } } };
    object("v1", "PersistentVolumeClaim", name, #{ spec: usual.merged(spec) })
}

fn volume(name, size, spec) {
    let usual = #{ accessModes: ["ReadWriteOnce"], capacity: #{ storage: size }, hostPath: #{ path: `/data/${name}` } };
    object("v1", "PersistentVolume", name, #{ spec: usual.merged(spec) })
}

// A Pod with the claim as its volume.
fn pod_using(claim) {
    pod("user", #{ spec: #{ volumes: [#{ name: "data", persistentVolumeClaim: #{ claimName: claim } }] } })
}

fn change(kind, name, changes) {
    patch(lookup(kind, name), changes)
}

fn annotate(kind, name, annotations) {
    change(kind, name, #{ metadata: #{ annotations: annotations } })
}

// Gives the workload "web" another template, whose Pods have the label `version`.
fn release(kind, version, annotations) {
    let before = lookup(kind, "web").spec.template.metadata.annotations;
    let metadata = #{ labels: #{ version: version }, annotations: changes(before, annotations) };
    change(kind, "web", #{ spec: #{ template: #{ metadata: metadata } } })
}

fn names(kind) { list(kind).pluck("metadata.name") }
fn active() { list("Pod").where(pods::ACTIVE) }
fn serving() { active().where(pods::READY) }
fn versions() { active().pluck("metadata.labels.version") }

// The reason of an object's condition, or `()`.
fn reason(kind, name, type) {
    lookup(kind, name).get_path(`status.conditions[type=${type}].reason`)
}
