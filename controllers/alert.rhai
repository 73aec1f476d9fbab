// Calls a URL or a command when something turns unhealthy, and again when it has recovered or is gone.
// What has been told is kept in the status, so a restart repeats nothing. A call that fails is made again.

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Alert", rules: "enforce",
    schema: #{
        url: #{ type: "string", pattern: "^https?://", description: "Gets each notice as JSON, by POST." },
        urlFrom: #{ properties: #{ name: #{ type: "string", required: true }, key: #{ type: "string", required: true } } },
        command: #{ type: "string", description: "A line for `sh -c`, which gets each notice in variables." },
        kinds: #{ type: "array", items: "string", description: "Leave it out for all." },
        namespaces: #{ type: "array", items: "string", description: "Leave it out for all." },
        after: #{ type: "string", pattern: "^([0-9]+[dhms])+$", "default": "10s", description: "How long trouble must last." },
    },
    status: #{ origin: "string", firing: "integer", troubles: #{ type: "object", additionalProperties: "object" } },
    columns: [#{ name: "Firing", path: "status.firing" }],
    effects: #{ programs: ["sh"], from_object: #{ http: ["status.origin"] } },
};

// Further ones are told when there is room.
const MOST_AT_ONCE = 100;
const TIMEOUT = "30s";

fn validate(alert) {
    if [alert.spec.url, alert.spec.urlFrom, alert.spec.command].filter(|given| given != ()).len() != 1 {
        deny("spec", "An Alert needs one of url, urlFrom and command");
    }
}

fn reconcile(alert) {
    let url = url_of(alert.spec);
    let unknown = (alert.spec.kinds ?? []).except(kinds().pluck("kind"));
    set_condition("Ready", unknown.is_empty(), if unknown.is_empty() { "Watching" } else { "UnknownKind" },
        if unknown.is_empty() { "" } else { `There is no kind ${unknown.join(", ")}` });
    let current = troubles().filter(|trouble| concerns(alert, trouble)).group_by("uid");
    let known = alert.status?.troubles ?? #{};

    for uid in current.keys() {
        if uid !in known && is_news(current[uid][0], current) && known.len() < MOST_AT_ONCE {
            known[uid] = current[uid][0].only(["kind", "namespace", "name"]) + #{ since: timestamp(now()) };
        }
    }
    save(known, url);
    for uid in known.keys() {
        let trouble = current[uid]?.get(0);
        if trouble == () {
            if known[uid].cause != () { send(alert.spec, url, notice("recovered", uid, known[uid])); }
            known.remove(uid);
        } else if known[uid].cause == () && trouble.status != "Progressing"
            && has_come(time(known[uid].since) + duration(alert.spec.after)) {
            known[uid].cause = trouble.message.sub_string(0, 1000);
            send(alert.spec, url, notice("unhealthy", uid, known[uid]));
        }
        save(known, url);
    }
}

fn concerns(alert, trouble) {
    trouble.uid != alert.metadata.uid
        && (alert.spec.kinds == () || trouble.kind in alert.spec.kinds)
        && (alert.spec.namespaces == () || trouble.namespace in alert.spec.namespaces)
}

// What is only on its way is no trouble yet, and no recovery either. An owner in trouble speaks for what it owns.
fn is_news(trouble, current) {
    let owner = current[trouble.owner ?? ""]?.get(0);
    trouble.status != "Progressing" && (owner == () || owner.status == "Progressing")
}

fn url_of(spec) {
    if spec.urlFrom == () { return spec.url; }
    let value = lookup("Secret", spec.urlFrom.name)?.data?[spec.urlFrom.key];
    if value == () { throw `The Secret ${spec.urlFrom.name} has no key ${spec.urlFrom.key}`; }
    from_base64(value).captures(`\S+`)?.get(0)
}

// The rest of a URL may be a secret.
fn save(known, url) {
    let origin = url?.captures(`^(https?://)(?:[^/@]*@)?([^/?#]+)`)?.skip(1)?.join("");
    set_status(#{ troubles: known.or_unset(), firing: known.values().pluck("cause").len(), origin: origin });
}

fn notice(state, uid, trouble) {
    let what = `${trouble.kind} ${[trouble.namespace, trouble.name].filter(|part| part != ()).join("/")}`;
    trouble + #{
        state: state,
        // A crash just after a call repeats it, and this lets the receiver tell.
        id: short_hash([state, uid, trouble.since]),
        text: if state == "recovered" { `${what} has recovered` } else { `${what} is unhealthy: ${trouble.cause}` },
    }
}

fn send(spec, url, notice) {
    if spec.command == () {
        let reply = http("POST", url, #{ json: notice, timeout: TIMEOUT });
        if reply.status >= 300 { throw `The receiver answered ${reply.status}: ${reply.body.sub_string(0, 200)}`; }
    } else {
        let env = #{};
        for key in notice.keys() { env[`ALERT_${key.to_upper()}`] = notice[key]; }
        let result = run("sh", ["-c", spec.command], #{ env: env, stdin: notice.to_json(), timeout: TIMEOUT });
        if result.code != 0 { throw `The command ended with code ${result.code}: ${result.stderr}`; }
    }
    event(if notice.state == "recovered" { "Recovered" } else { "Unhealthy" }, notice.text);
}
