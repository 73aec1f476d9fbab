// Empties a Namespace that is being deleted, says what is still holding it up,
// and lets it go once nothing is left in it.

const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.deletionTimestamp": #{ not: () } } };

fn reconcile(namespace) {
    if "kubernetes" !in (namespace.spec?.finalizers ?? []) {
        return;
    }
    let inside = #{ namespace: namespace.metadata.name, wake: ["metadata.finalizers"] };
    let doomed = list("*", inside).where(#{ "metadata.deletionTimestamp": () });
    // Pods go first, so that they keep their Services, Secrets and network policies while they stop.
    if count("Pod", inside) > 0 {
        doomed = doomed.where(#{ kind: "Pod" });
    }
    // Owners go before what they own, or they would try to replace it.
    for object in doomed.order_by([#{ first: #{ "metadata.ownerReferences": () } }]) {
        delete(object, #{ propagation: "Background" });
    }

    let left = list("*", inside);
    if left.is_empty() {
        left = list("*", inside + #{ fresh: true });
    }
    if left.is_empty() {
        let others = namespace.spec.finalizers.except(["kubernetes"]);
        patch(namespace, #{ spec: #{ finalizers: others } }, #{ subresource: "finalize" });
    } else {
        report(namespace, left);
    }
}

fn report(namespace, left) {
    let held_by = left.pluck("metadata.finalizers");
    let is_held = !held_by.is_empty();
    set_condition("NamespaceContentRemaining", true, "SomeResourcesRemain", summary(left.pluck("kind")));
    let reason = if is_held { "SomeFinalizersRemain" } else { "ContentHasNoFinalizers" };
    set_condition("NamespaceFinalizersRemaining", is_held, reason, if is_held { summary(held_by) } else { "None" });
}

fn summary(names) {
    let counts = names.tally();
    "Waiting for " + names.distinct().order_by().map(|name| `${name} (${counts[name]})`).join(", ")
}
