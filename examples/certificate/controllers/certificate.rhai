// Keeps a Secret with a certificate for some names, and renews it when a third of its life is left.
// All of a namespace's certificates come from one authority, which is made with the first.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Certificate", serial: true,
    schema: #{
        names: #{ type: "array", items: "string", minItems: 1, required: true },
        lifetime: #{ type: "string", "default": "90d" },
    },
    status: #{ expires: "string" },
    columns: ["status.expires"],
};

fn reconcile(wanted) {
    let issuer = authority();
    let held = lookup("Secret", wanted.metadata.name);
    let pair = if held != () { pair_in(held) };
    if pair == () || from_base64(held.data["ca.crt"]) != issuer.certificate || is_due(wanted.spec, pair) {
        pair = make_certificate(#{ names: wanted.spec.names, lifetime: wanted.spec.lifetime, issuer: issuer });
        event("Issued", `Issued a certificate for ${wanted.spec.names.join(", ")}`);
    }
    ensure(secret(wanted.metadata.name, pair, issuer));
    set_status(#{ expires: timestamp(read_certificate(pair.certificate).not_after) });
}

fn is_due(spec, pair) {
    let about = read_certificate(pair.certificate);
    let lifetime = duration(spec.lifetime);
    about.names != spec.names || about.not_after > now() + lifetime || has_come(about.not_after - lifetime / 3)
}

// It belongs to no Certificate, so it is created and not ensured.
fn authority() {
    let held = lookup("Secret", "authority");
    if held != () { return pair_in(held); }
    let pair = make_certificate(#{ subject: "Local authority", authority: true, lifetime: "3650d" });
    pair_in(create(secret("authority", pair, pair)))
}

fn pair_in(secret) { #{ certificate: from_base64(secret.data["tls.crt"]), key: from_base64(secret.data["tls.key"]) } }

fn secret(name, pair, issuer) {
    #{
        apiVersion: "v1", kind: "Secret", metadata: #{ name: name }, type: "kubernetes.io/tls",
        stringData: #{ "tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": issuer.certificate },
    }
}
