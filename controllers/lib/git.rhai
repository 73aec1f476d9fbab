// For Repositories and Checkouts: running git, and their folders.

export const SCHEMA = #{
    git: #{ type: "string", required: true, pattern: "^[^-]", maxLength: 2000, description: "A URL, or a path from the project." },
    ref: #{ type: "string", pattern: `^[^-+^:*\s][^:*\s]*$`, maxLength: 250, description: "A branch, tag or commit; HEAD unless given." },
    poll: #{ type: "string", pattern: "^([0-9]{1,6}[smhd])+$", description: "How often to fetch; 1m unless given." },
    webhook: #{ type: "string", description: "A Secret whose `token` proves the webhooks that make it fetch at once." },
};

// Stands for where commits come from, and gives no password in a URL away.
fn identity(spec) { short_hash([spec.git, spec.ref]) }

fn folder_for(purpose, object) { `${state_folder()}/${purpose}/${object.metadata.namespace}_${object.metadata.name}` }

// Nobody is there to type a password, so neither git nor ssh may ask for one.
const UNATTENDED = #{ GIT_TERMINAL_PROMPT: "0", SSH_ASKPASS: "false", SSH_ASKPASS_REQUIRE: "force" };

fn attempt(args) { run("git", args, #{ env: UNATTENDED, timeout: 300 }) }

// Gives what git prints, and throws if it fails.
fn must(args) {
    let result = attempt(args);
    if result.code != 0 { throw complaint(result); }
    result.stdout.replace_matches(`\s+$`, "")
}

fn complaint(result) { "git: " + result.stderr.all_matches(`\S+`).join(" ").sub_string(0, 500) }

fn remove_folder(path) {
    // Some builds leave folders that not even their owner may change.
    run("chmod", ["-R", "u+rwX", "--", path], #{ timeout: 300 });
    let result = run("rm", ["-rf", "--", path], #{ timeout: 300 });
    if result.code != 0 { throw result.stderr; }
}
