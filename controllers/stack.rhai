// Turns each entry of a Stack into an App of that name, and gives them all the Stack's variables.

import "lib/app-inputs" as inputs;
import "lib/app-spec" as fields;

// An entry may also have the fields that an extension has given App. `validate` refuses any other.
const ENTRY = #{ properties: fields::SCHEMA, "x-kubernetes-preserve-unknown-fields": true };

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Stack", rules: "enforce",
    schema: fields::SCHEMA.only(["env", "envFile", "strategy"]) + #{
        apps: #{ type: "object", additionalProperties: ENTRY, required: true, maxProperties: 200 },
    },
    columns: [#{ name: "Ready", path: "status.ready" }],
};

const ENTRY_HASH = "setpoint.local/entry";
const RESTORED = "setpoint.local/restored";

fn validate(stack) {
    let definition = lookup("CustomResourceDefinition", "apps.setpoint.local");
    let known = (definition.get_path("spec.versions[0].schema.openAPIV3Schema.properties.spec.properties") ?? fields::SCHEMA).keys();
    for name in stack.spec.apps.keys() {
        let place = `spec.apps[${name}]`;
        if !name.matches("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$") {
            deny(place, "An App's name has letters in lower case, digits and -");
            continue;
        }
        for key in stack.spec.apps[name].keys().except(known) {
            let meant = nearest(key, known);
            deny(`${place}.${key}`, `An App has no field ${key}${if meant != () { `; did you mean ${meant}?` } else { "" }}`);
        }
        for fault in fields::faults(name, spec_of(stack, name)) {
            deny(place + if fault.path.starts_with("spec.") { fault.path.sub_string(4) } else { "" }, fault.message);
        }
    }
}

fn reconcile(stack) {
    let entries = stack.spec.apps;
    let needs = #{};
    for name in entries.keys() { needs[name] = entries[name].after ?? []; }
    let ready = 0;
    // In the order of starting, so that no App acts on a change before those that it comes after have had theirs.
    for name in inputs::ordered(needs) {
        let app = keep_app(stack, name);
        ready += [app].count(#{ "status.conditions[type=Ready].status": "True" });
    }
    prune();
    set_status(#{ ready: `${ready}/${entries.len()}` });
}

// An App that `setpoint rollout undo` has restored stays so until its entry changes.
fn keep_app(stack, name) {
    let spec = spec_of(stack, name);
    let metadata = #{ name: name, labels: stack.metadata.labels, annotations: #{}.plus(ENTRY_HASH, short_hash(spec)) };
    let held = children("App", #{ fields: #{ "metadata.name": name } }).get(0);
    if held?.metadata?.annotations?[RESTORED] != () {
        if held.metadata.annotations[ENTRY_HASH] == short_hash(spec) {
            spec = held.spec;
        } else {
            // In one write, so that no field of the restored spec is left over.
            patch(held, #{ metadata: #{ annotations: metadata.annotations.plus(RESTORED, ()) }, spec: changes(held.spec, spec) });
        }
    }
    ensure(#{ apiVersion: "setpoint.local/v1", kind: "App", metadata: metadata, spec: spec })
}

fn spec_of(stack, name) {
    let entry = stack.spec.apps[name];
    let keeps_running = entry.once != true && entry.schedule == ();
    let spec = #{ enableServiceLinks: false, strategy: if keeps_running && !fields::keeps_data(entry) { stack.spec.strategy } } + entry + #{
        env: ((stack.spec.env ?? #{}) + (entry.env ?? #{})).or_unset(),
        envFile: (fields::env_files(stack.spec) + fields::env_files(entry)).or_unset(),
    };
    spec.without_unset()
}
