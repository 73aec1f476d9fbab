// Follows one branch, tag or commit of a git repository, and says in its status where that is now.
// It fetches into a mirror in the state folder: at each `poll`, for each webhook, and when `fetchAt` changes.

import "lib/git" as git;

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Repository", plural: "repositories", wake: ["spec"],
    schema: git::SCHEMA + #{ fetchAt: #{ type: "string", description: "`setpoint status --wait` puts the time here." } },
    status: #{ commit: "string", mirror: "string", fetched: "string", url: "string" },
    columns: ["spec.git", "spec.ref", "status.commit"],
    effects: #{ programs: ["git", "chmod", "rm"] },
    requests: #{ path: "/git", secret_from: "spec.webhook", signature: "X-Hub-Signature-256", token: "X-Gitlab-Token" },
};

// After a failure it is tried again at least this soon, in seconds.
const RETRY = 30;

fn reconcile(repository) {
    let spec = repository.spec;
    let mirror = mirror_of(repository);
    let waiting = if spec.webhook != () { requests() } else { [] };
    git::must(["init", "--quiet", "--bare", mirror]);
    let fetch = git::attempt(["--git-dir", mirror, "fetch", "--quiet", "--force", "--tags", "--", spec.git, spec.ref ?? "HEAD"]);
    let poll = duration(spec.poll ?? "1m");
    if fetch.code == 0 {
        // A branch keeps the commit from being collected, and clones see it.
        git::must(["--git-dir", mirror, "update-ref", "refs/heads/followed", "FETCH_HEAD^{commit}"]);
        let commit = git::must(["--git-dir", mirror, "rev-parse", "refs/heads/followed"]);
        if commit != repository.status?.commit { event("Fetched", `The commit is ${commit}`); }
        set_status(#{ commit: commit, mirror: mirror, fetched: git::identity(spec) });
        remove_condition("Failed");
    } else {
        set_condition("Failed", true, "FetchFailed", git::complaint(fetch));
        poll = min(poll, RETRY);
    }
    for request in waiting { delete(request); }
    let url = if spec.webhook != () { request_url() };
    set_status(#{ url: url });
    // The daemon begins to listen when the first Repository has a webhook, and the URL has no port until then.
    wake_after(if url?.starts_with("http://localhost/") == true { 1 } else { max(poll, 1) });
}

fn finalize(repository) {
    git::remove_folder(mirror_of(repository));
    true
}

fn mirror_of(repository) { git::folder_for("repositories", repository) }
