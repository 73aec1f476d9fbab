// Runs a Job for each signed webhook, exactly once, even if the daemon dies or the sender repeats itself.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Hook",
    schema: #{
        secret: #{ type: "string", required: true },
        command: #{ type: "string", required: true, description: "A line for `sh -c`, which gets the pushed ref as $1." },
    },
    status: #{ url: "string" },
    columns: ["status.url"],
    // As GitHub and Gitea send them.
    requests: #{ path: "/hooks", secret_from: "spec.secret", signature: "X-Hub-Signature-256", id: "X-GitHub-Delivery" },
};

fn reconcile(hook) {
    set_status(#{ url: request_url() });
    for request in requests() {
        let ref = pushed_ref(request);
        // One delivery always has one name, so its Job shows that it has been dealt with.
        if ref != () && lookup("Job", request.metadata.name) == () {
            let container = #{ name: "main", image: "host", command: ["sh", "-c", hook.spec.command, "sh", ref] };
            ensure(#{
                apiVersion: "batch/v1", kind: "Job", metadata: #{ name: request.metadata.name },
                spec: #{
                    ttlSecondsAfterFinished: duration("7d"), backoffLimit: 0,
                    template: #{ spec: #{ restartPolicy: "Never", containers: [container] } },
                },
            });
        }
        delete(request);
    }
}

// A request that makes no sense must not hold up those behind it.
fn pushed_ref(request) {
    try {
        return parse_json(request.spec.body).ref.captures(`^[\w./-]+$`)[0];
    } catch {
        warn("Ignored", "A request names no ref");
    }
}
