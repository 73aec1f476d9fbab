// A sidecar: each Pod that is labelled `logs: shipped` gets a container that ships them.

const CONTROLS = #{ apiVersion: "v1", kind: "Pod", labels: #{ logs: "shipped" } };

fn mutate(pod) {
    // The rule may be shown its own result, and must then leave it as it is.
    if "shipper" !in pod.spec.containers.pluck("name") {
        pod.spec.containers.push(#{ name: "shipper", image: "registry.example/shipper:3.1" });
    }
    pod
}
