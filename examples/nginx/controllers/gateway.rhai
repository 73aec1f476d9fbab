// Renders nginx's configuration from Routes, and has nginx load it. One that nginx rejects never replaces the last.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Gateway",
    schema: #{ port: #{ type: "integer", required: true } },
    status: #{ loaded: "string" },
    effects: #{ folders: ["nginx"], programs: ["nginx"] },
};

fn reconcile(gateway) {
    let name = gateway.metadata.name;
    // Both reads subscribe: an edit to a Route or to the template starts the next pass.
    let text = render(read_file("nginx/template.conf"), #{ name: name, port: gateway.spec.port, routes: list("Route") });
    if read_file(`nginx/${name}.conf`) != text {
        write_file(`nginx/${name}.next.conf`, text);
        let checked = nginx(`${name}.next.conf`, ["-t"]);
        if checked.code != 0 { return set_condition("Ready", false, "Rejected", checked.stderr); }
        write_file(`nginx/${name}.conf`, text);
    }
    let command = ["nginx", "-e", "stderr", "-p", "nginx", "-c", `${name}.conf`];
    let app = ensure(#{ apiVersion: "setpoint.local/v1", kind: "App", metadata: #{ name: name }, spec: #{ command: command } });
    if health(app).status != "Healthy" { return set_condition("Ready", false, "Starting", "It waits for nginx"); }
    // The status says what nginx has been told of, so that a crash can't skip a reload.
    if gateway.status?.loaded != sha256(text) {
        let reloaded = nginx(`${name}.conf`, ["-s", "reload"]);
        if reloaded.code != 0 { throw reloaded.stderr; }
        set_status(#{ loaded: sha256(text) });
    }
    set_condition("Ready", true, "Loaded", "");
}

fn nginx(file, arguments) { run("nginx", ["-e", "stderr", "-p", "nginx", "-c", file] + arguments) }
