// Keeps each Record in an outside HTTP service, and removes it from there before the Record itself may go.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Record",
    schema: #{ value: #{ type: "string", required: true } },
    status: #{ stored: "string" },
    columns: ["spec.value", "status.stored"],
    effects: #{ http: ["http://127.0.0.1:8053"] },
    wake: ["spec"],
};

const SERVICE = "http://127.0.0.1:8053/records";

fn reconcile(record) {
    let found = call_service("GET", record, #{});
    // The address comes from the name, so doing this twice does no harm.
    if found.status == 404 || found.json.value != record.spec.value {
        call_service("PUT", record, #{ json: #{ value: record.spec.value } });
        event("Stored", `Stored ${record.spec.value}`);
    }
    set_status(#{ stored: record.spec.value });
    // Nothing tells us when someone changes the service behind our back.
    wake_after("1m");
}

fn finalize(record) {
    call_service("DELETE", record, #{});
    true
}

// Throwing has the pass tried again, with growing pauses, and shows the reason on the Record.
fn call_service(method, record, options) {
    let reply = http(method, `${SERVICE}/${record.metadata.namespace}/${record.metadata.name}`, options);
    if reply.status >= 300 && (reply.status != 404 || method == "PUT") {
        throw `the record service answered ${method} with status ${reply.status}`;
    }
    reply
}
