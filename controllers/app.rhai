// Turns an App, the short way to run one program, into a Deployment, a Job or a CronJob and, if it has a port, a Service.
// It runs anew when anything changes that it takes its variables from, or that it watches.

import "lib/app-inputs" as inputs;
import "lib/app-network" as network;
import "lib/app-order" as order;
import "lib/app-source" as source;
import "lib/app-spec" as fields;
import "lib/app-workloads" as workloads;
import "lib/git" as git;

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "App", scale: true, rules: "enforce", schema: fields::SCHEMA,
    columns: [#{ name: "Ready", path: "status.ready" }, #{ name: "URL", path: "status.url" }, #{ name: "Status", path: "status.phase" }],
    effects: #{ from_object: #{ folders: ["spec.watch", "spec.envFile", "spec.envFile.path"] } },
};

fn validate(app) {
    for fault in faults(app) { deny(fault.path, fault.message); }
}

fn reconcile(app) {
    let is_stopped = order::is_stopped(app);
    let given = observe(app);
    // An App that is wrong runs on as it was. One that is only wrong in what it reads can still be stopped.
    if given.fault != () && (given.reason == "InvalidSpec" || !is_stopped) {
        return report(app, #{ phase: "Failed", reason: given.reason, message: given.fault });
    }
    let metadata = #{ name: app.metadata.name, labels: (app.metadata.labels ?? #{}) + #{ app: app.metadata.name } };
    let code = if app.spec.source != () { code_for(app, given) } else { #{} };
    let url = if app.spec.port != () { network::service(app, metadata) };
    if app.spec.host != () { url = network::ingress(app, metadata, code.webhook); }
    // Until a commit is built, the App runs on as it was.
    if code.state != () && !is_stopped { return report(app, code.state + #{ status: #{ url: url } }); }
    if code.latest != () { given.versions[`git ${git::identity(app.spec.source)}`] = code.latest; }
    let place = code.place ?? if code.state != () { app.status?.source };
    let template = if place == () { template(app, given) } else { source::placed(app, template(app, given), place) };
    let revision = if !is_stopped { short_hash(template) };

    let obstacle = if revision !in [(), app.status?.revision] { order::obstacle(app, given.versions) };
    if obstacle != () { return report(app, #{ phase: "Waiting", message: obstacle, status: #{ url: url } }); }

    keep_env(app, given);
    let state = workloads::run_as_declared(app, metadata, template, is_stopped, place?.commit);
    if app.status?.source != () { source::keep_those_in_use(app); }
    prune();
    let status = #{
        ready: (), replicas: (), strategy: (), url: url, revision: revision, versions: given.versions.or_unset(), source: place,
    };
    report(app, state + #{ status: status + (state.status ?? #{}) });
}

// The build has the App's image, folder and variables, and none of its ports, data or limits.
fn code_for(app, given) {
    if app.spec.source.build == () { return source::prepare(app, ()); }
    keep_env(app, given);
    let spec = app.spec.only(["image", "workingDir", "env", "envFile", "envFrom", "enableServiceLinks"]) + #{ command: app.spec.source.build };
    let builder = template(app + #{ spec: spec }, given + #{ servers: [], watched: #{} });
    builder.spec.containers[0].name = "build";
    source::prepare(app, builder.merged(#{ metadata: #{ labels: () } }))
}

fn keep_env(app, given) {
    if fields::env_files(app.spec).is_empty() { return; }
    ensure(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: env_secret(app) }, stringData: given.env });
}

fn faults(app) { fields::faults(app.metadata.name, app.spec) }

// All that it needs from other objects and from files, as far as the first `fault`.
fn observe(app) {
    // An App can be older than the rule.
    let given = #{ reason: "InvalidSpec", fault: faults(app).get(0)?.message, servers: [], env: #{}, watched: #{}, versions: #{} };
    if given.fault != () { return given; }
    try {
        given.reason = "InvalidAfter";
        given.servers = order::servers_before(app);
        given.reason = "InvalidEnvFile";
        given.env = inputs::env_values(app.spec);
        given.reason = "InvalidWatch";
        given.watched = inputs::watched(app.spec);
    } catch (why) {
        given.fault = `${why}`;
        return given;
    }
    given + #{ versions: inputs::versions(app.spec) + given.watched }
}

// A change to any of these annotations is a new revision.
fn template(app, given) {
    let annotations = notes(app) + #{
        // The Node keeps to this order too, for a new daemon starts the Pods that are there already.
        "setpoint.local/after": given.servers.join(",").or_unset(),
        "setpoint.local/env-file": if !given.env.is_empty() { short_hash([app.metadata.uid, given.env]) },
        "setpoint.local/watched": if !given.watched.is_empty() { short_hash(given.watched) },
        "setpoint.local/restarted": app.metadata.annotations?[order::RESTARTED],
        "setpoint.local/service-addresses": if app.spec.enableServiceLinks == false { "true" },
    };
    let spec = #{
        containers: [container(app)], volumes: workloads::mounts(app).pluck("volume").distinct().or_unset(),
        enableServiceLinks: app.spec.enableServiceLinks, terminationGracePeriodSeconds: app.spec.stopTimeout,
    };
    #{ metadata: #{ labels: #{ app: app.metadata.name }, annotations: annotations }, spec: spec }.without_unset()
}

fn is_on_host(spec) { fields::is_on_host(spec) }

fn env_secret(app) { `${app.metadata.name}-env-file` }

fn container(app) {
    let spec = app.spec;
    let mounts = workloads::mounts(app).pluck("mount");
    let env = spec.env ?? #{};
    // A container has ports of its own, so nothing needs assigning.
    if spec.port != () && !is_on_host(spec) {
        env = #{ PORT: `${spec.port}` } + env;
    }
    if spec.data !in [(), false] {
        env = #{ DATA: if is_on_host(spec) { "$(VOLUME_DATA)" } else { mounts[-1].mountPath } } + env;
    }
    let from_files = if fields::env_files(spec).is_empty() { [] } else { [#{ secretRef: #{ name: env_secret(app) } }] };
    let container = spec.only(["image", "args", "workingDir", "resources", "tty"]) + #{
        name: "app",
        command: if type_of(spec.command) == "string" { ["sh", "-c", for_shell(spec.command)] } else { spec.command },
        env: inputs::in_order_of_use(env).map(|name| #{ name: name, value: env[name] }).or_unset(),
        envFrom: (from_files + (spec.envFrom ?? [])).or_unset(),
        volumeMounts: mounts.or_unset(),
        stdin: spec.stdin ?? spec.tty,
        lifecycle: if spec.stopSignal != () { #{ stopSignal: spec.stopSignal.replace_matches("^(SIG)?", "SIG") } },
    };
    if spec.port != () {
        let target = #{ port: "http", path: spec.health };
        container.ports = [#{ name: "http", containerPort: spec.port }];
        let method = if spec.health == () { "tcpSocket" } else { "httpGet" };
        container.readinessProbe = #{ periodSeconds: 1 }.plus(method, target);
    }
    if type_of(spec.health) == "map" {
        let command = spec.health.command;
        if type_of(command) == "string" { command = ["sh", "-c", for_shell(command)]; }
        container.readinessProbe = #{ periodSeconds: 1, timeoutSeconds: 10, exec: #{ command: command } };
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

// The phase goes first, since the Apps that come after this one go by it.
fn report(app, state) {
    let status = #{ phase: state.phase, selector: `app=${app.metadata.name}`, lastCommand: order::last_command(app) };
    set_status(status + (state.status ?? #{}));
    let is_ready = state.is_ready == true;
    let of_rollout = if is_ready { "RolledOut" } else { "RollingOut" };
    let reason = state.reason ?? if state.phase in ["Starting", "Running"] { of_rollout } else { state.phase };
    set_condition("Ready", is_ready, reason, state.message);
    if state.phase == "Failed" { set_condition("Failed", true, reason, state.message); } else { remove_condition("Failed"); }
    if state.phase == "Stopped" { set_condition("Healthy", true, reason, state.message); } else { remove_condition("Healthy"); }
    if reason == "InvalidSpec" { warn(reason, state.message); }
}
