// Gives an Ingress a certificate of the project's own for those of its `tls` hosts that name no Secret and are under .localhost.

const CONTROLS = #{ apiVersion: "networking.k8s.io/v1", kind: "Ingress", wake: ["spec"] };

fn reconcile(ingress) {
    let hosts = (ingress.spec.tls ?? []).where("secretName", ()).pluck("hosts");
    let local = hosts.filter(|host| host == "localhost" || host.ends_with(".localhost"));
    if !local.is_empty() {
        // The front door looks for the Secret of this name.
        let metadata = #{ name: `${ingress.metadata.name}-tls` };
        ensure(#{ apiVersion: "setpoint.local/v1", kind: "Certificate", metadata: metadata, spec: #{ names: local } });
    }
    if local != hosts && ingress.spec.ingressClassName in [(), "setpoint"] {
        warn("NoCertificate", `There is no certificate for ${hosts.except(local).join(", ")}; give a secretName, and a Certificate of that name`);
    }
    prune();
}
