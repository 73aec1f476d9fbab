// Copies the API server's root certificate from kube-system into every Namespace,
// so that programs there can check whom they are talking to.

const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.deletionTimestamp": () } };

const NAME = "kube-root-ca.crt";

fn reconcile(namespace) {
    let original = lookup("ConfigMap", NAME, #{ namespace: "kube-system" });
    if original == () {
        return;
    }
    let place = #{ namespace: namespace.metadata.name };
    let copy = lookup("ConfigMap", NAME, place);
    if copy == () {
        create(#{ apiVersion: "v1", kind: "ConfigMap", metadata: place + #{ name: NAME }, data: original.data });
    } else {
        patch(copy, #{ data: changes(copy.data, original.data) });
    }
}
