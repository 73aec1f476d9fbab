// An App's `source`: which commit it is to run, and the checkouts of its revisions.

import "lib/app-spec" as fields;
import "lib/app-workloads" as workloads;
import "lib/checkouts" as checkouts;

// On a Pod's template.
const CHECKOUT = "setpoint.local/checkout";
// `setpoint rollout undo` puts the time into the first of these, and the revision's commit into the second.
const RESTORED = "setpoint.local/restored";
const RESTORED_STATE = "setpoint.local/restored-state";

// Gives the `latest` commit, the `webhook`'s URL, and either the `place` of the code to run or the App's `state` until there
// is one. `builder` is the template for the build's Pod, if there is a build.
fn prepare(app, builder) {
    let source = app.spec.source;
    let found = checkouts::follow_repository(app.metadata.name, source);
    let known = #{ latest: found.commit, webhook: found.repository.status?.url };
    if found.commit == () {
        let state = #{ phase: "Failed", reason: "FetchFailed", message: found.fault };
        return known + #{ state: if found.fault != () { state } else { #{ phase: "Fetching", message: "Its source is being fetched" } } };
    }
    let place = checkouts::place_for(app, commit_to_run(app, found.commit), [source.build, app.spec.image, app.spec.workingDir]);
    let build = if builder != () { workloads::job_spec(placed(app, builder, place)) };
    let ready = checkouts::check_out(place.name, #{ repository: app.metadata.name, commit: place.commit, build: build });
    if ready.status == "True" { return known + #{ place: place }; }
    let has_failed = ready.reason == "BuildFailed";
    let message = `The commit ${place.commit.sub_string(0, 10)} is not deployed. ${ready.message}`;
    known + #{ state: #{ phase: if has_failed { "Failed" } else { "Building" }, reason: ready.reason, message: message } }
}

// An undo holds for as long as the latest commit stays what it was then.
private fn commit_to_run(app, latest) {
    let notes = app.metadata.annotations ?? #{};
    let hold = app.status?.hold;
    if notes[RESTORED] !in [(), hold?.since] { hold = #{ since: notes[RESTORED], commit: notes[RESTORED_STATE], latest: latest }; }
    if hold != () && hold.latest != latest { hold = hold.only(["since"]); }
    if hold != () { set_status(#{ hold: hold.without_unset() }); }
    hold?.commit ?? latest
}

// The template with the checkout as its working folder.
fn placed(app, template, place) {
    let container = template.spec.containers[0];
    let root = place.path;
    if !fields::is_on_host(app.spec) {
        root = "/source";
        template.spec.volumes = (template.spec.volumes ?? []) + [#{ name: "source", hostPath: #{ path: place.path } }];
        container.volumeMounts = (container.volumeMounts ?? []) + [#{ name: "source", mountPath: root }];
    }
    let below = container.workingDir;
    container.workingDir = if below == () { root } else if fields::is_path(below) { below } else { `${root}/${below}` };
    container.env = [#{ name: "SOURCE_COMMIT", value: place.commit }] + (container.env ?? []);
    template.spec.containers[0] = container;
    template.metadata.annotations = template.metadata.annotations.plus(CHECKOUT, place.name);
    template
}

// Spares from `prune` the Checkouts that a revision or a Pod still has.
fn keep_those_in_use(app) {
    let own = #{ labels: #{ app: app.metadata.name }, wake: "existence" };
    let used = list("ReplicaSet", own).pluck(`spec.template.metadata.annotations[${CHECKOUT}]`)
        + workloads::pods_of(app, #{}).pluck(`metadata.annotations[${CHECKOUT}]`) + [app.status?.source?.name];
    for checkout in children("Checkout.setpoint.local").where(#{ "metadata.name": used.except([()]), "metadata.deletionTimestamp": () }) {
        checkouts::check_out(checkout.metadata.name, checkout.spec);
    }
}
