// For what takes its files from git, as an App or a Source can: a Repository, and a Checkout for each commit.

import "lib/git" as git;

// Ensures the Repository, and gives it with its `commit`, or else with the `fault` that keeps it from having one.
fn follow_repository(name, given) {
    let spec = given.only(git::SCHEMA.keys());
    let repository = ensure(#{ apiVersion: "setpoint.local/v1", kind: "Repository", metadata: #{ name: name }, spec: spec });
    #{
        repository: repository,
        commit: if repository.status?.fetched == git::identity(spec) { repository.status.commit },
        fault: if repository.status?.observedGeneration == repository.metadata.generation {
            repository.get_path("status.conditions[type=Failed].message")
        },
    }
}

// The Checkout's `name`, and the `path` of its folder. `variant` is all else that the folder's contents depend on.
fn place_for(owner, commit, variant) {
    let start = owner.metadata.name.sub_string(0, 40).replace_matches("[.-]+$", "");
    let name = `${start}-${short_hash([owner.metadata.uid, commit, variant, state_folder()])}`;
    #{ name: name, commit: commit, path: git::folder_for("checkouts", #{ metadata: #{ namespace: owner.metadata.namespace, name: name } }) }
}

// Ensures the Checkout, and gives its condition Ready.
fn check_out(name, spec) {
    let checkout = ensure(#{ apiVersion: "setpoint.local/v1", kind: "Checkout", metadata: #{ name: name }, spec: spec });
    checkout.get_path("status.conditions[type=Ready]") ?? #{ message: "Its files are on their way" }
}
