// How an App is reached: its Service and, if it has a `host`, an Ingress with its certificate. Each gives a URL.

import "lib/app-spec" as fields;

fn service(app, metadata) {
    let ports = [#{ name: "http", port: app.spec.port, targetPort: "http" }]
        + (app.spec.ports ?? []).except([app.spec.port]).distinct().map(|port| #{ name: `port-${port}`, port: port });
    let made = ensure(#{ apiVersion: "v1", kind: "Service", metadata: metadata, spec: #{ selector: #{ app: metadata.name }, ports: ports } });
    // Where this user may not open the Service's port, the Node names the one that it opened instead, as in "80=30080".
    let moves = made.metadata.annotations?["setpoint.local/ports"] ?? "";
    let port = app.spec.port;
    let moved = moves.split(",").find(|pair| pair.starts_with(`${port}=`))?.split("=")?.get(1);
    `http://${made.spec.clusterIP}:${moved ?? port}`
}

// `webhook` is the URL at which the daemon takes the webhooks of the App's source, if it does.
fn ingress(app, metadata, webhook) {
    let hosts = fields::hosts(app.spec);
    let tls = app.spec.tls;
    let paths = [path_to(metadata.name, app.spec.port, "/", "Prefix")] + webhook_paths(metadata.name, webhook);
    let secret = if type_of(tls) == "map" { tls.secret } ?? if tls !in [(), false] { certificate(metadata.name, hosts, tls) };
    // Nobody is sent to a certificate that their browser may not trust yet.
    let redirects = type_of(tls) == "map" && tls.redirect != false;
    metadata.annotations = #{ "setpoint.local/redirect-to-https": if redirects { "true" } };
    let spec = #{
        rules: hosts.map(|host| #{ host: host, http: #{ paths: paths } }),
        tls: if secret != () { [#{ hosts: hosts, secretName: secret }] },
    };
    let made = ensure(#{ apiVersion: "networking.k8s.io/v1", kind: "Ingress", metadata: metadata, spec: spec });
    // The front door gives its port for HTTP, and then that for HTTPS.
    let port = (made.get_path("status.loadBalancer.ingress[0].ports") ?? []).get(if secret == () { 0 } else { 1 })?.port;
    `${if secret == () { "http" } else { "https" }}://${hosts[0]}${if port in [(), 80, 443] { "" } else { `:${port}` }}`
}

private fn path_to(service, port, path, type) {
    #{ path: path, pathType: type, backend: #{ service: #{ name: service, port: #{ number: port } } } }
}

private fn webhook_paths(name, webhook) {
    let parts = webhook?.captures(`:(\d+)(/.*)$`);
    if parts == () { return []; }
    let service = `${name.sub_string(0, 55)}-webhook`;
    ensure(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: service }, spec: #{ type: "ExternalName", externalName: "localhost" } });
    [path_to(service, whole_number(parts[1]), parts[2], "Exact")]
}

// Gives the name of its Secret.
private fn certificate(name, hosts, tls) {
    let spec = #{ names: hosts } + if tls == true { #{} } else { tls.only(["acme", "email", "ca"]) };
    ensure(#{ apiVersion: "setpoint.local/v1", kind: "Certificate", metadata: #{ name: `${name}-tls` }, spec: spec }).metadata.name
}
