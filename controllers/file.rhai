// Keeps a file as its File declares, and puts it back when it is changed or removed.
// What was at that path before is kept as a copy beside it, and returns when the File goes.

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "File", rules: "enforce", serial: true,
    schema: #{
        path: #{ type: "string", required: true, minLength: 1, description: "From the project, or absolute." },
        content: "string",
        template: #{ type: "string", description: "Jinja, which sees `values` and what `valuesFrom` names." },
        values: "object",
        valuesFrom: #{ type: "array", items: #{ properties: #{ configMap: "string", secret: "string" } } },
        secret: #{ properties: #{ name: #{ type: "string", required: true }, key: #{ type: "string", required: true } } },
        mode: #{ type: "string", pattern: "^[0-7]{3,4}$", description: "Such as \"0644\"." },
        onChange: #{ type: "string", description: "A line for `sh -c`, run after each change until it succeeds." },
    },
    status: #{
        path: #{ type: "string", description: "The file that it has taken charge of." },
        copy: #{ type: "string", description: "Where the file that was there before is kept." },
        stage: #{ type: "string", "enum": ["Copying", "Changed", "Kept"] },
    },
    columns: [#{ name: "Path", path: "spec.path" }, #{ name: "Ready", path: "status.conditions[type=Ready].status" }],
    effects: #{ programs: ["sh"], from_object: #{ folders: ["spec.path", "status.path", "status.copy"] } },
};

const COMMAND_TIMEOUT = "60s";

fn validate(file) {
    let spec = file.spec;
    if [spec.content, spec.template, spec.secret].filter(|given| given != ()).len() != 1 {
        deny("spec", "A File needs one of content, template and secret");
    }
    if spec.template == () && (spec.values != () || spec.valuesFrom != ()) {
        deny("spec", "Only a template has values");
    }
    if (spec.valuesFrom ?? []).some(|source| source.len() != 1) {
        deny("spec.valuesFrom", "Each entry names one configMap or one secret");
    }
    if ".." in spec.path.split("/") || plain(spec.path) in ["", "/"] {
        deny("spec.path", "Give a file's path from the project or from /, without `..`");
    }
}

fn reconcile(file) {
    let path = plain(file.spec.path);
    if file.status?.path != path {
        release(file);
        let holder = list("File", #{ apiVersion: file.apiVersion, namespace: "*", fields: #{ "status.path": path } }).get(0);
        if holder != () { return fail("PathTaken", `The File ${holder.metadata.name} keeps ${path} already`); }
    }
    let wanted = content(file.spec);
    if wanted.missing != () { return fail("SourceMissing", `It waits for ${wanted.missing}`); }
    let held = take_charge(file, path);

    let mode = mode(file.spec);
    let differs = held != wanted.bytes || mode != () && !file_info(path).mode.ends_with(mode);
    if differs {
        // This is noted first, so that not even a crash can skip the command.
        set_status(#{ stage: "Changed" });
        write_file(path, wanted.bytes, #{ mode: mode });
        event("Written", `Wrote ${path}`);
    }
    if differs || file.status?.stage == "Changed" { after_change(file.spec); }
    set_status(#{ stage: "Kept" });
    remove_condition("Failed");
    set_condition("Ready", true, "Kept", "The file is as declared");
}

fn finalize(file) {
    release(file);
    true
}

fn fail(reason, message) {
    set_condition("Ready", false, reason, message);
    if reason == "PathTaken" { set_condition("Failed", true, reason, message); }
}

// One spelling for each path.
fn plain(path) {
    let steps = path.split("/").filter(|step| step != "" && step != ".");
    (if path.starts_with("/") { "/" } else { "" }) + steps.join("/")
}

// What holds a Secret's value is private unless the File says otherwise.
fn mode(spec) {
    spec.mode ?? if spec.secret != () || (spec.valuesFrom ?? []).some(|source| source.secret != ()) { "0600" }
}

// Gives the `bytes`, or else what is `missing`.
fn content(spec) {
    if spec.secret != () {
        let value = lookup("Secret", spec.secret.name)?.data?[spec.secret.key];
        if value == () { return #{ missing: `the key ${spec.secret.key} in the Secret ${spec.secret.name}` }; }
        return #{ bytes: bytes_from_base64(value) };
    }
    let values = #{};
    for source in spec.valuesFrom ?? [] {
        let kind = if source.secret != () { "Secret" } else { "ConfigMap" };
        let found = lookup(kind, source.secret ?? source.configMap);
        if found == () { return #{ missing: `the ${kind} ${source.secret ?? source.configMap}` }; }
        for key in (found.data ?? #{}).keys() {
            values[key] = if kind == "Secret" { from_base64(found.data[key]) } else { found.data[key] };
        }
    }
    #{ bytes: (spec.content ?? render(spec.template, values + (spec.values ?? #{}))).to_blob() }
}

// Gives what the file holds now. The first time, that is somebody else's, and is copied before anything is written.
fn take_charge(file, path) {
    let held = read_bytes(path);
    if file.status?.path == path && file.status.stage != "Copying" { return held; }
    // Programs that read a whole folder mostly pass over names that start with a dot.
    let copy = if held != () { path.replace_matches("[^/]+$", `.$0.before-${file.metadata.uid.sub_string(0, 8)}`) };
    set_status(#{ path: path, copy: copy, stage: "Copying" });
    if copy != () {
        write_file(copy, held, #{ mode: file_info(path).mode });
        event("Copied", `What was at ${path} is kept as ${copy}`);
    }
    held
}

fn after_change(spec) {
    if spec.onChange == () { return; }
    let result = run("sh", ["-c", spec.onChange], #{ env: #{ FILE: spec.path }, timeout: COMMAND_TIMEOUT });
    if result.code != 0 { throw `onChange ended with code ${result.code}: ${result.stderr}${result.stdout}`; }
}

// Leaves the path as it was found.
fn release(file) {
    let status = file.status;
    if status?.path == () { return; }
    let original = if status.copy != () { read_bytes(status.copy) };
    if status.stage != "Copying" {
        if original != () { write_file(status.path, original, #{ mode: file_info(status.copy).mode }); }
        if status.copy == () { remove_file(status.path); }
    }
    if original != () { remove_file(status.copy); }
    set_status(#{ path: (), copy: (), stage: () });
}
