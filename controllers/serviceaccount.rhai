// Gives every Namespace the ServiceAccount "default", which its Pods run as unless they name another.

const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.deletionTimestamp": () } };

fn reconcile(namespace) {
    let name = namespace.metadata.name;
    if lookup("ServiceAccount", "default", #{ namespace: name, wake: "existence" }) == () {
        create(#{ apiVersion: "v1", kind: "ServiceAccount", metadata: #{ name: "default", namespace: name } });
    }
}
