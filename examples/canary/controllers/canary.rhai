// Tries each new template on one extra Pod before the others get it. If that Pod stays ready for `soak`, it is
// promoted; if it crashes, or `deadline` passes first, it is rolled back and the others never see it.

import "lib/pods" as pods;

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Canary",
    schema: #{
        replicas: #{ type: "integer", "default": 2 },
        soak: #{ type: "string", "default": "1m" },
        deadline: #{ type: "string", "default": "5m" },
        template: #{ type: "object", required: true, "x-kubernetes-preserve-unknown-fields": true },
    },
    status: #{ phase: "string", version: "string", since: "string", stable: "object" },
    columns: ["status.phase"],
};

fn reconcile(canary) {
    let version = short_hash(canary.spec.template);
    let status = canary.status ?? #{};
    // The status is the record of what has been decided, so each decision is written there before it is acted on.
    if status.version != version {
        status += #{ version: version, since: timestamp(now()), phase: "Trying" };
        set_status(status);
    }
    if status.phase == "Trying" {
        status.phase = if status.stable in [(), canary.spec.template] { "Promoted" } else { judge(canary, status) };
        if status.phase == "Promoted" {
            status.stable = canary.spec.template;
        }
        set_status(status);
    }

    ensure(deployment(canary, "stable", canary.spec.replicas, status.stable));
    if status.phase == "Trying" {
        ensure(deployment(canary, version, 1, canary.spec.template));
    }
    prune();
}

fn judge(canary, status) {
    let on_trial = #{ labels: #{ canary: canary.metadata.name, track: status.version } };
    let trial = list("Pod", on_trial).where(pods::LIVE);
    let deadline = time(status.since) + duration(canary.spec.deadline);
    let crashed = trial.count(pods::FINISHED) + trial.total("status.containerStatuses.restartCount") > 0;
    if !crashed && trial.count(pods::available(on_trial, duration(canary.spec.soak))) > 0 {
        event("Promoted", `Version ${status.version} stayed ready for ${canary.spec.soak}`);
        "Promoted"
    } else if crashed || has_come(deadline) {
        warn("RolledBack", `Version ${status.version} ${if crashed { "crashed" } else { "did not stay ready" }}`);
        "RolledBack"
    } else {
        "Trying"
    }
}

// A Service that selects `canary: NAME` reaches the Pods of both tracks.
fn deployment(canary, track, replicas, template) {
    let labels = #{ canary: canary.metadata.name, track: track };
    #{
        apiVersion: "apps/v1", kind: "Deployment", metadata: #{ name: `${canary.metadata.name}-${track}` },
        spec: #{
            replicas: replicas, selector: #{ matchLabels: labels },
            template: template.merged(#{ metadata: #{ labels: labels } }),
        },
    }
}
