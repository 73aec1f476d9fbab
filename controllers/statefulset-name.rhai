// Refuses a StatefulSet whose name is too long for its Pods. Kubernetes takes it, and then never makes one.

const CONTROLS = #{ apiVersion: "apps/v1", kind: "StatefulSet" };

// Each Pod has a label of at most 63 characters that holds this name, a dash and a hash of ten.
const LONGEST = 52;

fn validate(set) {
    if set.metadata.name.len() > LONGEST && set.spec.replicas > 0 {
        deny("metadata.name", `it is part of a label on each Pod, so it may have at most ${LONGEST} characters`);
    }
}
