// Rolls a Deployment labelled `example.com/reload: "true"` whenever a ConfigMap that its Pods use changes.
// It shares its kind with the built-in controller, which does the rolling.

const CONTROLS = #{
    apiVersion: "apps/v1", kind: "Deployment",
    labels: #{ "example.com/reload": "true" }, wake: ["spec"],
};

const USES = [
    "volumes.configMap.name",
    "volumes.projected.sources.configMap.name",
    "containers.envFrom.configMapRef.name",
    "containers.env.valueFrom.configMapKeyRef.name",
];

fn reconcile(deployment) {
    let contents = #{};
    for path in USES {
        for name in [deployment.spec.template.spec].pluck(path) {
            // Reading a ConfigMap is all that it takes to be woken when it changes.
            contents[name] = lookup("ConfigMap", name).only(["data", "binaryData"]);
        }
    }
    // A changed template is a new revision. An unchanged hash makes this no write at all.
    let annotations = #{ "example.com/config-hash": short_hash(contents) };
    patch(deployment, #{ spec: #{ template: #{ metadata: #{ annotations: annotations } } } });
}
