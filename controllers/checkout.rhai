// Puts one commit into a folder of its own, and runs its build there as a Job. The folder goes with the Checkout.

import "lib/conditions" as conditions;
import "lib/git" as git;

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Checkout",
    schema: #{
        repository: #{ type: "string", required: true, description: "The Repository that has fetched the commit." },
        commit: #{ type: "string", required: true, pattern: "^[0-9a-f]{40,64}$" },
        build: #{ type: "object", description: "A Job's spec. One that has failed is tried again when this changes." },
    },
    status: #{ path: "string" },
    columns: ["spec.commit", #{ name: "Status", path: "status.conditions[type=Ready].reason" }],
    effects: #{ programs: ["git", "chmod", "rm"], from_object: #{ folders: ["status.path"] } },
};

const ATTEMPT = "setpoint.local/attempt";

fn reconcile(checkout) {
    let path = git::folder_for("checkouts", checkout);
    // What is built often holds its own path, so its owner makes another Checkout.
    if checkout.status?.path !in [(), path] { return report(true, "Moved", "The state folder has moved since it was made"); }
    if checkout.status?.path == () {
        set_condition("Ready", false, "CheckingOut", "Its files are on their way");
        set_status(#{ path: path });
    }
    let attempt = short_hash(checkout.spec.build);
    let job = children("Job").get(0);
    let is_retried = job != () && conditions::holds(job, "Failed") && job.metadata.annotations[ATTEMPT] != attempt;
    // This file is written last, so a folder that lacks it is incomplete.
    let mark = `${path}/.git/setpoint-checked-out`;
    if is_retried || file_info(mark, #{ wake: false }) == () {
        remove_file(mark);
        report(false, "CheckingOut", "Its files are on their way");
        if job != () {
            if !job.is_terminating() { delete(job, #{ propagation: "Foreground" }); }
            return;
        }
        check_out(checkout.spec, path);
        write_file(mark, "");
    }
    if checkout.spec.build == () { return report(true, "CheckedOut", "Its files are there"); }

    let name = `${checkout.metadata.name}-build`;
    job = ensure(
        #{ apiVersion: "batch/v1", kind: "Job", metadata: #{ name: name } },
        #{ once: #{ metadata: #{ annotations: #{}.plus(ATTEMPT, attempt) }, spec: checkout.spec.build } }
    );
    if conditions::holds(job, "Complete") { return report(true, "Built", "It is built"); }
    if conditions::holds(job, "Failed") { return report(false, "BuildFailed", "Its build has failed; see `setpoint logs job/" + name + "`"); }
    report(false, "Building", "Its build has not ended yet");
}

fn finalize(checkout) {
    // A build that still runs would fill the folder again.
    for job in children("Job") {
        if !job.is_terminating() { delete(job, #{ propagation: "Foreground" }); }
        return false;
    }
    git::remove_folder(git::folder_for("checkouts", checkout));
    true
}

fn check_out(spec, path) {
    let repository = lookup("Repository.setpoint.local", spec.repository);
    if repository == () { throw `There is no Repository ${spec.repository}`; }
    let mirror = git::folder_for("repositories", repository);
    let commit = spec.commit;
    // A fetch may be under way. `git checkout` would leave out the files that have not arrived, and report success.
    git::must(["--git-dir", mirror, "rev-list", "--quiet", "--objects", commit, "--not", "--all"]);
    git::remove_folder(path);
    git::must(["clone", "--quiet", "--no-checkout", "--", mirror, path]);
    git::must(["-C", path, "checkout", "--quiet", "--detach", commit]);
    if file_info(`${path}/.gitmodules`, #{ wake: false }) != () { warn("Submodules", "Its submodules are not checked out"); }
}

fn report(is_ready, reason, message) {
    set_condition("Ready", is_ready, reason, message);
    if reason == "BuildFailed" { set_condition("Failed", true, reason, message); } else { remove_condition("Failed"); }
}
