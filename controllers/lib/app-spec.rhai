// The fields of an App, which are also those of each entry of a Stack, and what can be wrong with them.

import "lib/git" as git;

const NAMES = #{ type: "array", items: "string", maxItems: 100 };
const ANY = #{ "x-kubernetes-preserve-unknown-fields": true };
const SIGNALS = "^(SIG)?(TERM|INT|QUIT|HUP|USR1|USR2|WINCH|KILL|ABRT|ALRM|CONT|PIPE|PWR)$";

export const SCHEMA = #{
    command: ANY + #{ description: "A line for `sh -c`, or a list." },
    args: #{ type: "array", items: "string", description: "For an image's own entry point." },
    image: #{ type: "string", "default": "host", description: "`host` runs the command on this machine." },
    replicas: #{ type: "integer", minimum: 0, description: "Leave it out for one, or for an autoscaler." },
    port: #{ type: "integer", minimum: 1, maximum: 65535, description: "The Service's port. Listen on $PORT." },
    ports: #{ type: "array", items: #{ type: "integer", minimum: 1, maximum: 65535 }, maxItems: 100, description: "Further ports." },
    health: ANY + #{ description: "An HTTP path, or {command: LINE}, that must succeed before it counts as ready." },
    host: ANY + #{ description: "Its name at the front door, or a list of names." },
    tls: ANY + #{ description: "True for names under .localhost; or {acme: URL, email: ADDRESS}; or {secret: NAME}." },
    source: #{ properties: git::SCHEMA + #{ build: #{ type: "string", minLength: 1, description: "A line for `sh -c`, run once for each commit." } } },
    env: #{ type: "object", additionalProperties: #{ type: "string" } },
    envFrom: #{ type: "array", items: ANY + #{ type: "object" } },
    envFile: ANY + #{ description: "`.env` files: paths, or {path: PATH, required: false}." },
    enableServiceLinks: #{ type: "boolean", description: "False leaves out variables such as DB_PORT=tcp://…" },
    workingDir: "string",
    resources: ANY + #{ type: "object" },
    after: NAMES + #{ description: "It starts when these Apps are ready or done, and stops before them." },
    watch: NAMES + #{ description: "Globs. A change to a match restarts it. `!` before one leaves its matches out." },
    once: #{ type: "boolean", description: "It runs to its end, and again only when it changes." },
    schedule: #{ type: "string", minLength: 1, description: "As in crontab." },
    timeZone: "string",
    stopped: #{ type: "boolean", description: "It waits for `setpoint start`." },
    data: ANY + #{ description: "True for a folder that lasts, in $DATA; or a container's path for that." },
    volumes: NAMES + #{ description: "Each SOURCE:TARGET or SOURCE:TARGET:ro, where SOURCE is a path or a name." },
    strategy: #{ type: "string", "enum": ["Recreate", "RollingUpdate"] },
    stopSignal: #{ type: "string", pattern: SIGNALS },
    stopTimeout: #{ type: "integer", minimum: 0, description: "Seconds until it is killed; 30 unless given." },
    tty: #{ type: "boolean", description: "A terminal, which `setpoint attach` reaches." },
    stdin: #{ type: "boolean", description: "The same without a terminal." },
};

// Each has the `path` of a field, and a `message`.
fn faults(name, spec) {
    let is_task = spec.once == true || spec.schedule != ();
    let health = spec.health;
    let checks = [
        [spec.command.or_unset() == () && is_on_host(spec), "spec.command",
            "An App needs a command, or an image to take one from"],
        [type_of(spec.command) !in ["string", "array", "()"], "spec.command",
            "The command must be a line of text or a list of words"],
        [health != () && !is_path(health) && !is_command(health), "spec.health",
            "Give a path that starts with /, or {command: LINE}"],
        [is_path(health) && spec.port == (), "spec.health", "A health path needs a port"],
        [spec.ports != () && spec.port == (), "spec.ports", "Give the first of them as `port`"],
        [spec.host != () && spec.port == (), "spec.host", "A host needs a port"],
        [spec.host != () && (hosts(spec).len() !in 1..=100 || !hosts(spec).all(|host| is_host(host))), "spec.host",
            "Give a name in lower case such as shop.localhost, with no scheme or port, or a list of up to 100"],
        [spec.tls !in [(), false] && spec.host == (), "spec.tls", "TLS needs a host"],
        [spec.tls !in [(), true, false] && !is_tls(spec.tls), "spec.tls",
            "Give true; or {acme: URL} with email and ca if need be; or {secret: NAME}. The last two also take redirect: false"],
        [spec.tls == true && !hosts(spec).all(|host| `.${host}`.ends_with(".localhost")), "spec.tls",
            "Only names under .localhost get a local certificate; give {acme: URL} or {secret: NAME}"],
        [name.len() > 63, "metadata.name", "An App's name becomes a label, so it may have at most 63 characters"],
        [spec.port != () && (name[0] in "0123456789" || "." in name), "metadata.name",
            "An App with a port becomes a Service, whose name must start with a letter and have no dot"],
        [spec.schedule != () && name.len() > 52, "metadata.name", "A scheduled App's name may have at most 52 characters"],
        [spec.schedule != () && spec.once == true, "spec.once", "An App runs once or on a schedule, and not both"],
        [spec.timeZone != () && spec.schedule == (), "spec.timeZone", "A time zone needs a schedule"],
        [spec.data !in [(), true, false] && !is_path(spec.data), "spec.data", "Give true, or a path in the container"],
        [spec.strategy == "RollingUpdate" && keeps_data(spec), "spec.strategy",
            "Two versions can't share an App's data; remove the strategy"],
        [env_files(spec).some(|file| !is_env_file(file)), "spec.envFile", "Give paths, or {path: PATH, required: false}"],
        [(spec.volumes ?? []).some(|text| volume_in(text) == ()), "spec.volumes",
            "Each is SOURCE:/TARGET or SOURCE:/TARGET:ro, where SOURCE is a path or a name in lower case"],
    ];
    for field in ["replicas", "health", "strategy", "port"] {
        checks.push([is_task && spec[field] != (), `spec.${field}`, `An App that runs once or on a schedule has no ${field}`]);
    }
    checks.filter(|check| check[0]).map(|check| #{ path: check[1], message: check[2] })
}

// The image `host`, with or without a tag. In `host:5000/app`, `host:5000` is a registry.
fn is_on_host(spec) { (spec.image ?? "host").matches("^host(:[^/@]*)?$") }

fn hosts(spec) { if type_of(spec.host) == "array" { spec.host } else { [spec.host].except([()]) } }

private fn is_host(value) { type_of(value) == "string" && value.matches(`^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$`) }

private fn is_tls(value) {
    if type_of(value) != "map" { return false; }
    let known = if value.secret != () { ["secret"] } else { ["acme", "email", "ca"] };
    type_of(value[known[0]]) == "string" && value.keys().except(known + ["redirect"]).is_empty()
}

fn is_path(value) { type_of(value) == "string" && value.starts_with("/") }

private fn is_command(value) {
    type_of(value) == "map" && value.keys() == ["command"] && type_of(value.command) in ["string", "array"]
}

// As a list of `#{ path, required }`.
fn env_files(spec) {
    let given = if type_of(spec.envFile) == "array" { spec.envFile } else { [spec.envFile].filter(|file| file != ()) };
    given.map(|file| if type_of(file) == "map" { file } else { #{ path: file } })
}

private fn is_env_file(file) {
    type_of(file.path) == "string" && file.path != "" && file.required in [(), true, false]
        && file.keys().except(["path", "required"]).is_empty()
}

// Gives `#{ source, target, mode }`, with `claim` too if the source is a name.
fn volume_in(text) {
    text.named_captures("^(?<source>(?<claim>[a-z0-9][a-z0-9-]*)|[./][^:]*):(?<target>/[^:]*)(:(?<mode>ro|rw))?$")
}

fn keeps_data(spec) { spec.data !in [(), false] || (spec.volumes ?? []).some(|text| volume_in(text)?.claim != ()) }
