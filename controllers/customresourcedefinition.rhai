// Deletes every object of a kind whose definition is being deleted, and lets the definition go after the last one.

import "lib/finalizers" as finalizers;
import "lib/pods" as pods;

const CONTROLS = #{
    apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition",
    fields: #{ "metadata.finalizers": "customresourcecleanup.apiextensions.k8s.io", "metadata.deletionTimestamp": #{ not: () } },
};

fn reconcile(definition) {
    let spec = definition.spec;
    let kind = kinds().find(|kind| kind.plural == spec.names.plural && kind.apiVersion.starts_with(`${spec.group}/`));
    let everywhere = #{ apiVersion: kind?.apiVersion, namespace: "*", wake: "existence" };
    let left = if kind == () { [] } else { list(kind.kind, everywhere) };
    for object in left.where(pods::LIVE) {
        delete(object);
    }
    if left.is_empty() {
        finalizers::release(definition, "customresourcecleanup.apiextensions.k8s.io");
    }
}
