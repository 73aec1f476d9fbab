// Keeps a Secret with a certificate for some names, and renews it when a third of its life is left.
// It comes from the authority that `acme` names or, for names under .localhost, from one of this project's own.

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Certificate", rules: "enforce",
    // Certificates share their account and the local authority, which the first of them makes.
    serial: true,
    schema: #{
        names: #{ type: "array", items: "string", minItems: 1, maxItems: 100, required: true },
        acme: #{ type: "string", pattern: "^https://", description: "An authority's directory. Naming it agrees to its terms." },
        email: "string",
        ca: #{ type: "string", description: "In PEM: who vouches for the authority's own server, if the system doesn't." },
    },
    status: #{
        expires: "string", authority: "string",
        failed: #{ properties: #{ generation: "integer", count: "integer", retry: "integer" } },
    },
    columns: ["spec.names", #{ name: "Status", path: "status.conditions[type=Ready].reason" }, "status.expires"],
    effects: #{ from_object: #{ http: ["spec.acme"] } },
};

// Authorities lock out whoever fails more than a few times an hour. These are the seconds between tries.
const PAUSES = [60, 300, 900, 3600];
const ISSUER = "setpoint.local/issuer";

fn validate(certificate) {
    let spec = certificate.spec;
    for (name, at) in spec.names {
        let is_local = name == "localhost" || name.ends_with(".localhost");
        let fault = if !name.matches(`^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$`) {
            `${name} is not a host's name in lower case`
        } else if spec.acme == () && !is_local {
            `${name} is not under .localhost, so name an authority in acme, or bring a certificate in a Secret`
        } else if spec.acme != () && name.starts_with("*") {
            "A wildcard can't be proved over HTTP; list the names, or bring a certificate in a Secret"
        };
        if fault != () { deny(`spec.names[${at}]`, fault); }
    }
    if spec.acme == () && (spec.email != () || spec.ca != ()) { deny("spec", "email and ca need acme"); }
}

fn reconcile(certificate) {
    let name = certificate.metadata.name;
    let issuer = certificate.spec.acme ?? "local";
    // The Secret has no owner. It outlives a slip in a manifest, since authorities give out few certificates for one name.
    let held = lookup("Secret", name, #{ fresh: true });
    if held != () && held.metadata.annotations?[ISSUER] == () {
        return report(false, "SecretTaken", `The Secret ${name} is not this Certificate's; remove one of the two`);
    }
    let about = if held?.metadata?.annotations?[ISSUER] == issuer { read_certificate(from_base64(held.data["tls.crt"])) };
    let fits = about != () && about.names.order_by() == certificate.spec.names.distinct().order_by();
    if !fits || has_come(about.not_after - (about.not_after - about.not_before) / 3) {
        let pair = if issuer == "local" { issue_locally(certificate.spec.names) } else { order_patiently(certificate, fits) };
        if pair == () { return; }
        keep(held, name, issuer, pair);
        about = read_certificate(pair.certificate);
        event("Issued", `The certificate is good until ${timestamp(about.not_after)}`);
        // The next pass sets the timer for the renewal, and clears the challenges away.
        wake_after(1);
    }
    prune();
    set_status(#{ expires: timestamp(about.not_after), failed: () });
    report(true, "Issued", "Its Secret has a certificate");
}

fn keep(held, name, issuer, pair) {
    let secret = #{
        apiVersion: "v1", kind: "Secret", type: "kubernetes.io/tls", metadata: #{ name: name, annotations: #{}.plus(ISSUER, issuer) },
        data: #{ "tls.crt": pair.certificate.to_base64(), "tls.key": pair.key.to_base64() },
    };
    if held == () { create(secret) } else { patch(held, secret) }
}

// The authority can vouch for nothing outside .localhost, so trusting it gives its key little power.
fn issue_locally(names) {
    let held = lookup("Secret", "local-authority", #{ namespace: "kube-system" });
    if held == () {
        let made = make_certificate(#{ subject: "Setpoint's local authority", authority: true, within: "localhost", lifetime: "3650d" });
        let metadata = #{ name: "local-authority", namespace: "kube-system" };
        held = create(#{ apiVersion: "v1", kind: "Secret", metadata: metadata, stringData: made });
    }
    let authority = #{ certificate: from_base64(held.data.certificate), key: from_base64(held.data.key) };
    set_status(#{ authority: authority.certificate });
    make_certificate(#{ names: names.distinct(), issuer: authority })
}

// Gives `()` if it fails, or if it is too soon after the last failure.
fn order_patiently(certificate, has_one) {
    let failed = certificate.status?.failed;
    let count = if failed?.generation == certificate.metadata.generation { failed.count } else { 0 };
    if count > 0 && !has_come(failed.retry) {
        let last = certificate.get_path("status.conditions[type=Ready]");
        let cut_short = `The order was cut short; it is tried again at ${timestamp(failed.retry)}`;
        report(false, "OrderFailed", if last?.reason == "OrderFailed" { last.message } else { cut_short });
        return;
    }
    if !has_one { report(false, "Ordering", "A certificate is being ordered"); }
    // It counts as failed from the start, so that not even a crash can make it try too often.
    let retry = now() + PAUSES[min(count, PAUSES.len() - 1)];
    set_status(#{ failed: #{ generation: certificate.metadata.generation, count: count + 1, retry: retry } });
    wake_at(retry);
    let pair = ();
    try {
        pair = order(certificate.metadata.name, certificate.spec);
    } catch (why) {
        report(false, "OrderFailed", `${if type_of(why) == "map" { why.message } else { why }}; it is tried again at ${timestamp(retry)}, or when this is deleted`);
    }
    pair
}

fn order(name, spec) {
    let at = #{ directory: spec.acme, ca: spec.ca };
    let account_name = `acme-account-${short_hash([spec.acme, spec.email])}`;
    let held = lookup("Secret", account_name) ?? create(#{
        apiVersion: "v1", kind: "Secret", metadata: #{ name: account_name }, stringData: acme_account(at + #{ email: spec.email }),
    });
    at.account = from_base64(held.data.account);
    let placed = acme_order(at + #{ names: spec.names.distinct() });
    let metadata = #{ name: `${name}-challenges`, labels: #{ "setpoint.local/acme-challenges": "true" } };
    ensure(#{ apiVersion: "v1", kind: "ConfigMap", metadata: metadata, data: placed.challenges });
    acme_finish(at + #{ order: placed.order })
}

fn report(is_ready, reason, message) {
    set_condition("Ready", is_ready, reason, message);
    if is_ready || reason == "Ordering" { remove_condition("Failed"); } else { set_condition("Failed", true, reason, message); }
}
