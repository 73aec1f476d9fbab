// A host name that must be unique: no two Ingresses, in any namespaces, may claim the same one.

const CONTROLS = #{ apiVersion: "networking.k8s.io/v1", kind: "Ingress" };

fn validate(ingress) {
    for (rule, index) in ingress.spec.rules ?? [] {
        if rule.host == () { continue; }
        for other in list("Ingress", #{ namespace: "*", fields: #{ "spec.rules.host": rule.host } }) {
            if place(other) != place(ingress) {
                deny(`spec.rules[${index}].host`, `${rule.host} belongs to ${place(other)}`);
            }
        }
    }
}

fn place(ingress) { `${ingress.metadata.namespace}/${ingress.metadata.name}` }
