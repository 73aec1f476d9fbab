// What an App runs as: a Deployment, a Job or a CronJob, and the claims for its data.
// Each of the three is given the Pods' template, and returns the App's `phase` with a `message`.

import "lib/app-spec" as fields;
import "lib/conditions" as conditions;
import "lib/pods" as pods;

const REVISION = "setpoint.local/revision";

// `commit` is that of the App's source, if it has one.
fn run_as_declared(app, metadata, template, is_stopped, commit) {
    if !is_stopped && !app.is_terminating() { make_claims(app); }
    let state = switch [app.spec.once == true, app.spec.schedule != ()] {
        [true, false] => once(app, metadata, template, is_stopped),
        [false, true] => scheduled(app, metadata, template, is_stopped),
        _ => server(app, metadata, template, is_stopped, commit),
    };
    if !is_stopped { return state; }
    let phase = if pods_of(app, #{}).is_empty() { "Stopped" } else { "Stopping" };
    state + #{ phase: phase, is_ready: false, message: "`setpoint start` starts it" }
}

fn server(app, metadata, template, is_stopped, commit) {
    let strategy = strategy_of(app);
    let held = children("Deployment").get(0);
    if held != () && strategy != app.status?.strategy {
        // The defaults of the other strategy have to go in the same write.
        patch(held, #{ spec: #{ strategy: #{ type: strategy ?? "RollingUpdate", rollingUpdate: () } } });
    }
    // Each revision keeps these notes, and `setpoint rollout undo` restores the App from them.
    metadata.annotations = #{
        "setpoint.local/owner-spec": app.spec.merged(#{ replicas: () }).to_json(), "setpoint.local/owner-state": commit,
        "kubernetes.io/change-cause": if commit != () { `commit ${commit.sub_string(0, 10)}` },
    };
    let deployment = ensure(#{
        apiVersion: "apps/v1", kind: "Deployment", metadata: metadata,
        spec: #{
            replicas: if is_stopped { 0 } else { app.spec.replicas }, template: template,
            selector: #{ matchLabels: template.metadata.labels }, strategy: if strategy != () { #{ type: strategy } },
            // A program that exits at once is ready for an instant, and that must not cost an old Pod its place.
            minReadySeconds: if app.spec.health == () { 2 },
            // Each has a checkout on disk.
            revisionHistoryLimit: if commit != () { 5 },
        },
    });
    let count = health(deployment).rollout;
    let is_seen = deployment.status?.observedGeneration == deployment.metadata.generation;
    let message = `${count.updated} of ${count.wanted} are up to date, and ${count.available} are available`;
    if count.present > count.updated && !pods_of(app, #{ "status.containerStatuses.restartCount": #{ above: 1 } }).is_empty() {
        message += "; if it can't run beside its old self, give it `strategy: Recreate`";
    }
    #{
        phase: if is_seen && count.ready > 0 && count.updated == count.present { "Running" } else { "Starting" },
        message: message, is_ready: count.complete,
        status: #{ ready: `${count.ready}/${count.wanted}`, replicas: count.present, strategy: strategy },
    }
}

// Two Pods can't share data, or a port that their program insists on. The Node notes that on the Pod.
private fn strategy_of(app) {
    if app.spec.strategy != () { return app.spec.strategy; }
    let fixed = #{ "metadata.annotations[setpoint.local/assigned-port]": `${app.spec.port ?? 0}` };
    if fields::keeps_data(app.spec) || app.spec.port != () && !pods_of(app, fixed).is_empty() { "Recreate" }
}

fn once(app, metadata, template, is_stopped) {
    let revision = short_hash(template);
    let held = children("Job").get(0);
    if held != () && !is_stopped && held.metadata.annotations?[REVISION] != revision {
        // In the foreground, so that two runs never overlap.
        if !held.is_terminating() { delete(held, #{ propagation: "Foreground" }); }
        return #{ phase: "Starting", message: "Its last run is being cleared away" };
    }
    let job = ensure(
        #{ apiVersion: "batch/v1", kind: "Job", metadata: metadata, spec: #{ suspend: is_stopped } },
        #{ once: #{ metadata: #{ annotations: #{}.plus(REVISION, revision) }, spec: job_spec(template) } }
    );
    if conditions::holds(job, "Complete") { return #{ phase: "Done", message: "It has run", is_ready: true }; }
    if conditions::holds(job, "Failed") {
        return #{ phase: "Failed", message: "Its run has failed; a change, or `setpoint restart`, runs it again" };
    }
    #{ phase: "Working", message: "Its run has not ended yet" }
}

fn scheduled(app, metadata, template, is_stopped) {
    let spec = app.spec.only(["schedule", "timeZone"]) + #{
        suspend: is_stopped, concurrencyPolicy: "Forbid", jobTemplate: #{ spec: job_spec(template) },
    };
    ensure(#{ apiVersion: "batch/v1", kind: "CronJob", metadata: metadata, spec: spec });
    #{ phase: "Scheduled", message: `It runs at ${app.spec.schedule}`, is_ready: true }
}

// A run that fails is not repeated, unless it was the machine that cut it short.
fn job_spec(template) {
    template.spec.restartPolicy = "Never";
    let cut_short = #{ action: "Ignore", onPodConditions: [#{ type: "DisruptionTarget", status: "True" }] };
    #{ template: template, backoffLimit: 0, podFailurePolicy: #{ rules: [cut_short] } }
}

// Its Pods that have not ended and that pass a filter.
fn pods_of(app, filter) {
    list("Pod", #{ labels: #{ app: app.metadata.name }, fields: pods::UNFINISHED + filter, wake: "existence" })
}

// Each has what a Pod's `volumes` takes, and what a container's `volumeMounts` does.
fn mounts(app) {
    let given = (app.spec.volumes ?? []).map(|text| fields::volume_in(text));
    let all = given.map(|volume, at| volume + #{ name: volume.claim ?? `path-${at}` });
    if app.spec.data !in [(), false] {
        all.push(#{ name: "data", claim: `${app.metadata.name}-data`, target: if app.spec.data == true { "/data" } else { app.spec.data } });
    }
    all.map(|it| #{
        volume: #{
            name: it.name,
            persistentVolumeClaim: if it.claim != () { #{ claimName: it.claim } },
            hostPath: if it.claim == () { #{ path: it.source } },
        },
        mount: #{ name: it.name, mountPath: it.target, readOnly: if it.mode == "ro" { true } },
    })
}

// A claim has no owner, so it outlives the App. Marked as pruned, it gets its volume back even if it is deleted.
fn make_claims(app) {
    for name in mounts(app).pluck("volume.persistentVolumeClaim.claimName") {
        if lookup("PersistentVolumeClaim", name, #{ wake: "existence" }) != () { continue; }
        create(#{
            apiVersion: "v1", kind: "PersistentVolumeClaim",
            metadata: #{ name: name, annotations: #{ "setpoint.local/pruned": "true" } },
            spec: #{ accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: "1Gi" } } },
        });
    }
}
