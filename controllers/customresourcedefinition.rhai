// Deletes every object of a kind whose definition is being deleted,
// and lets the definition go once they and what they owned are gone.

import "lib/finalizers" as finalizers;
import "lib/pods" as pods;

const FINALIZER = "customresourcecleanup.apiextensions.k8s.io";
const CONTROLS = #{
    apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition",
    fields: #{ "metadata.finalizers": FINALIZER, "metadata.deletionTimestamp": #{ not: () } },
};

fn reconcile(definition) {
    let spec = definition.spec;
    let kind = kinds().find(|kind| kind.plural == spec.names.plural && kind.apiVersion.starts_with(`${spec.group}/`));
    let everywhere = #{ namespace: "*", wake: "existence", fresh: true };
    let left = if kind == () { [] } else { list(kind.kind, everywhere + #{ apiVersion: kind.apiVersion }) };
    for object in left.where(pods::LIVE) {
        delete(object);
    }
    // Once the kind is gone, the garbage collector can no longer tell that an owner of that kind is.
    let versions = spec.versions.pluck("name").prefixed(`${spec.group}/`);
    let dependents = pods::LIVE.plus(`metadata.ownerReferences[kind=${spec.names.kind}].apiVersion`, versions);
    if left.is_empty() && (kind == () || count("*", #{ namespace: "*", fields: dependents }) == 0) {
        finalizers::release(definition, FINALIZER);
    }
}
