// Copies a Secret into every Namespace that its annotation `example.com/copy-to` selects, and keeps the copies true.
// Whoever may write such a Secret can put one in any Namespace, so only those in `default` count.

const CONTROLS = #{ apiVersion: "v1", kind: "Secret", fields: #{ "metadata.namespace": "default" } };

fn reconcile(secret) {
    let selector = secret.metadata.annotations?["example.com/copy-to"];
    if selector != () && !secret.is_terminating() {
        let targets = list("Namespace", #{ labels: selector, fields: #{ "status.phase": "Active" } });
        for namespace in targets.pluck("metadata.name").except([secret.metadata.namespace]) {
            copy(secret, namespace);
        }
    }
    // Whatever was copied before and not just now goes: its Namespace has lost the label, or the Secret its annotation.
    prune();
}

// One Namespace that refuses, because it has a Secret of this name already, must not keep the others from theirs.
fn copy(secret, namespace) {
    let metadata = #{ name: secret.metadata.name, namespace: namespace };
    try {
        ensure(#{ apiVersion: "v1", kind: "Secret", metadata: metadata } + secret.only(["type", "data"]));
    } catch (refusal) {
        warn("CopyFailed", `Not copied to ${namespace}: ${refusal.message}`);
        wake_after("30s");
    }
}
