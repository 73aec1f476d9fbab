// When an App may run: `after`, and what `setpoint stop`, `start` and `run NAME` have said.

// Those commands put the time into these annotations.
const STOPPED = "setpoint.local/stopped";
const STARTED = "setpoint.local/started";
export const RESTARTED = "setpoint.local/restarted";

// The phases in which an App lets those after it start.
const USABLE = ["Running", "Done", "Scheduled"];

// The long-running Apps that this one comes after, also by way of one that only runs once. Throws if `after` is wrong.
fn servers_before(app) {
    let own = app.metadata.name;
    let servers = [];
    let seen = [];
    // Each has the `way` to an App, and whether a server on that way already waits for it.
    let next = (app.spec.after ?? []).map(|name| #{ way: [own, name], is_covered: false });
    while !next.is_empty() {
        let step = next.shift();
        let name = step.way[-1];
        if name == own { throw `These Apps wait for each other: ${step.way.join(", ")}`; }
        if [name, step.is_covered] in seen { continue; }
        seen.push([name, step.is_covered]);
        let other = lookup("App", name, #{ wake: ["spec.after", "spec.once", "spec.schedule"] });
        if other == () && step.way.len() == 2 { throw `There is no App ${name}${guess(name)}`; }
        let is_server = other != () && other.spec.once != true && other.spec.schedule == ();
        if is_server && !step.is_covered { servers.push(name); }
        for further in other?.spec?.after ?? [] {
            next.push(#{ way: step.way + [further], is_covered: step.is_covered || is_server });
        }
    }
    servers.order_by()
}

private fn guess(name) {
    let meant = nearest(name, list("App", #{ wake: "existence" }).pluck("metadata.name"));
    if meant == () { "" } else { `; did you mean ${meant}?` }
}

// Says what the App has to wait for, or gives `()`. `versions` are those of the files and objects that it has read.
fn obstacle(app, versions) {
    let inputs = versions.keys();
    for name in app.spec.after ?? [] {
        let other = lookup("App", name);
        let status = other?.status ?? #{};
        // One that has not seen the same change yet is about to restart.
        let is_behind = status.observedGeneration != other?.metadata?.generation
            || inputs.some(|input| status.versions?[input] !in [(), versions[input]]);
        if status.phase !in USABLE || is_behind {
            let why = switch status.phase { "Stopped" => ", which is stopped", "Failed" => ", which has failed", _ => "" };
            return `It waits for ${name}${why}`;
        }
    }
}

// The last of the commands that was given for this App, as a time.
fn last_command(app) { [STOPPED, STARTED, RESTARTED].map(|key| app.metadata.annotations?[key]).highest() }

// Of a command for this App and the names after `setpoint run`, the later counts.
fn is_stopped(app) {
    let selection = run_selection();
    let last = last_command(app);
    if selection != () && (last == () || last < selection.since) { return app.metadata.name !in selected(selection.names); }
    if last == () { app.spec.stopped == true } else { last == app.metadata.annotations[STOPPED] }
}

// These Apps, the Apps of these Stacks, and all that they come after.
private fn selected(names) {
    let all = list("App", #{ wake: ["spec.after"] });
    let chosen = names + all.where("metadata.ownerReferences.name", names).pluck("metadata.name");
    loop {
        let more = all.where("metadata.name", chosen).pluck("spec.after").except(chosen);
        if more.is_empty() { return chosen; }
        chosen += more;
    }
}
