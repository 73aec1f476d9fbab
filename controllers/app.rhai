// Turns an App, the short way to run one program, into a Deployment and, if it has a port, a Service.
// The Pods roll when a ConfigMap or Secret that they take their variables from changes.

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "App", scale: true, rules: "enforce",
    schema: #{
        command: #{ "x-kubernetes-preserve-unknown-fields": true, description: "A line for `sh -c`, or a list." },
        image: #{ type: "string", "default": "host", description: "`host` runs the command on this machine." },
        replicas: #{ type: "integer", minimum: 0, description: "Leave it out for one, or for an autoscaler." },
        port: #{ type: "integer", minimum: 1, maximum: 65535, description: "The Service's port. Listen on $PORT." },
        health: #{ type: "string", pattern: "^/", description: "An HTTP path that must answer before traffic comes." },
        env: #{ type: "object", additionalProperties: #{ type: "string" } },
        envFrom: #{ type: "array", items: #{ type: "object", "x-kubernetes-preserve-unknown-fields": true } },
        workingDir: "string",
        resources: #{ type: "object", "x-kubernetes-preserve-unknown-fields": true },
    },
    columns: [#{ name: "Ready", path: "status.ready" }, #{ name: "URL", path: "status.url" }],
};

fn validate(app) {
    for fault in faults(app) { deny(fault.path, fault.message); }
}

fn reconcile(app) {
    // An App can be older than the rule.
    let fault = faults(app).get(0)?.message;
    if fault != () {
        set_condition("Ready", false, "InvalidSpec", fault);
        set_condition("Failed", true, "InvalidSpec", fault);
        warn("InvalidSpec", fault);
        return;
    }
    let labels = #{ app: app.metadata.name };
    let metadata = #{ name: app.metadata.name, labels: (app.metadata.labels ?? #{}) + labels };
    let service = if app.spec.port != () {
        let ports = [#{ name: "http", port: app.spec.port, targetPort: "http" }];
        ensure(#{ apiVersion: "v1", kind: "Service", metadata: metadata, spec: #{ selector: labels, ports: ports } })
    };
    let template = #{ metadata: #{ labels: labels, annotations: notes(app) }, spec: #{ containers: [container(app)] } };
    // Each revision keeps this note, and `setpoint rollout undo` restores the App from it.
    metadata.annotations = #{ "setpoint.local/owner-spec": app.spec.merged(#{ replicas: () }).to_json() };
    let deployment = ensure(#{
        apiVersion: "apps/v1", kind: "Deployment", metadata: metadata,
        spec: #{
            replicas: app.spec.replicas, selector: #{ matchLabels: labels }, template: template,
            // A program that exits at once is ready for an instant, and that must not cost an old Pod its place.
            minReadySeconds: if app.spec.health == () { 2 },
        },
    });
    prune();
    report(deployment, service);
}

fn faults(app) {
    let name = app.metadata.name;
    let spec = app.spec;
    let checks = [
        [spec.command.or_unset() == () && is_on_host(spec), "spec.command",
            "An App needs a command, or an image to take one from"],
        [type_of(spec.command) !in ["string", "array", "()"], "spec.command",
            "The command must be a line of text or a list of words"],
        [spec.health != () && spec.port == (), "spec.health", "A health path needs a port"],
        [name.len() > 63, "metadata.name", "An App's name becomes a label, so it may have at most 63 characters"],
        [spec.port != () && (name[0] in "0123456789" || "." in name), "metadata.name",
            "An App with a port becomes a Service, whose name must start with a letter and have no dot"],
    ];
    checks.filter(|check| check[0]).map(|check| #{ path: check[1], message: check[2] })
}

// The image `host`, with or without a tag. In `host:5000/app`, `host:5000` is a registry.
fn is_on_host(spec) { spec.image.split(":")[0] == "host" && "/" !in spec.image && "@" !in spec.image }

fn container(app) {
    let spec = app.spec;
    let env = spec.env ?? #{};
    // A container has ports of its own, so nothing needs assigning.
    if spec.port != () && !is_on_host(spec) {
        env = #{ PORT: `${spec.port}` } + env;
    }
    let names = env.keys();
    let container = spec.only(["image", "envFrom", "workingDir", "resources"]) + #{
        name: "app",
        command: if type_of(spec.command) == "string" { ["sh", "-c", for_shell(spec.command)] } else { spec.command },
        env: names.map(|name| #{ name: name, value: env[name] }).or_unset(),
    };
    if spec.port != () {
        let target = #{ port: "http", path: spec.health };
        container.ports = [#{ name: "http", containerPort: spec.port }];
        let method = if spec.health == () { "tcpSocket" } else { "httpGet" };
        container.readinessProbe = #{ periodSeconds: 1 }.plus(method, target);
    }
    container
}

// In a Pod's command `$$` stands for `$`, and the shell is to see the line as it was written.
fn for_shell(line) {
    line.replace("$$", "$$$$");
    line
}

fn notes(app) {
    let sources = app.spec.envFrom ?? [];
    let settings = sources.pluck("configMapRef.name").map(|name| data_of("ConfigMap", name))
        + sources.pluck("secretRef.name").map(|name| data_of("Secret", name));
    #{
        // The uid salts the hash, which is readable by more people than a Secret is.
        "setpoint.local/settings": if !settings.is_empty() { short_hash([app.metadata.uid, settings]) },
        "setpoint.local/port": if app.spec.port != () && is_on_host(app.spec) { "assigned" },
    }
}

fn data_of(kind, name) { resolve(#{ kind: kind, name: name })?.data }

fn report(deployment, service) {
    remove_condition("Failed");
    let pods = health(deployment).rollout;
    let message = `${pods.updated} of ${pods.wanted} are up to date, and ${pods.available} are available`;
    set_condition("Ready", pods.complete, if pods.complete { "RolledOut" } else { "RollingOut" }, message);
    set_status(#{
        ready: `${pods.ready}/${pods.wanted}`, url: if service != () { url_of(service) },
        replicas: pods.present, selector: `app=${deployment.metadata.name}`,
    });
}

// Where this user may not open the Service's port, the Node names the one that it opened instead, as in "80=30080".
fn url_of(service) {
    let port = service.spec.ports[0].port;
    let moves = service.metadata.annotations?["setpoint.local/ports"] ?? "";
    let moved = moves.split(",").find(|pair| pair.starts_with(`${port}=`))?.split("=")?.get(1);
    `http://${service.spec.clusterIP}:${moved ?? port}`
}
