// Pinned images: each names a version or a digest. A rule for Pods is tried on the templates of workloads too.

const CONTROLS = #{ apiVersion: "v1", kind: "Pod" };

fn validate(pod) {
    for list in ["initContainers", "containers"] {
        for (container, index) in pod.spec[list] ?? [] {
            if !is_pinned(container.image) {
                deny(`spec.${list}[${index}].image`, `${container.image} can change; pin it to a version`);
            }
        }
    }
}

// In `registry:5000/web`, the colon starts no tag. `host` is a process of this machine.
fn is_pinned(image) {
    image == "host" || ":" in image.split("/")[-1] && !image.ends_with(":latest")
}
