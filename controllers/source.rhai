// Applies the manifests of a folder or a git repository, plain or rendered by kustomize or helm.
// Nothing is deleted unless all of them have been read and applied.

import "lib/checkouts" as checkouts;
import "lib/git" as git;
import "lib/source-render" as render;

const CONTROLS = #{
    apiVersion: "setpoint.local/v1", kind: "Source", rules: "enforce",
    schema: git::SCHEMA.merged(#{ git: #{ required: () } }) + #{
        path: #{ type: "string", description: "The folder, from the project or from the top of the repository." },
        render: #{ type: "string", "enum": ["plain", "kustomize", "helm"], description: "Unless given, the folder's files tell." },
        values: #{ type: "object", description: "For helm." },
    },
    columns: ["spec.git", "spec.path", #{ name: "Status", path: "status.conditions[type=Ready].reason" }],
    effects: #{ programs: ["helm", "kubectl", "kustomize"], folders: ["."], from_object: #{ folders: ["spec.path", "status.checkout"] } },
};

const MOST_OBJECTS = 5000;
// These come before what may be in them, and they stay when they leave the manifests.
const CONTAINERS = ["Namespace", "CustomResourceDefinition"];

fn validate(source) {
    let spec = source.spec;
    if spec.git == () && spec.path.or_unset() == () { deny("spec", "A Source needs a path, a git repository or both"); }
    for field in ["ref", "poll", "webhook"] {
        if spec.git == () && spec[field] != () { deny(`spec.${field}`, `${field} needs git`); }
    }
    if spec.git != () && (spec.path ?? "").matches(`^/|(^|/)\.\.(/|$)`) { deny("spec.path", "Give a path inside the repository"); }
}

fn reconcile(source) {
    let files = if source.spec.git == () { #{ folder: source.spec.path, children: [] } } else { fetch(source) };
    if files.folder == () { return report(files.reason, files.message); }
    let found = ();
    try { found = render::manifests(source, files.folder); } catch (why) { return report("InvalidPath", `${why}`); }
    if found.objects.len() !in 1..=MOST_OBJECTS {
        let count = found.objects.len();
        return report("InvalidPath", `It has ${count} objects, and takes 1 to ${MOST_OBJECTS}; to remove them all, remove the Source`);
    }

    // They are noted before they are made, so that not even a crash can leave one behind.
    let wanted = (files.children + found.children + found.objects).map(|object| pointer_to(object));
    let known = ((source.status?.objects ?? []) + wanted).distinct();
    set_status(#{ objects: known });
    let uids = (files.children + found.children).pluck("metadata.uid");
    let faults = [];
    for object in found.objects.order_by([#{ first: #{ kind: CONTAINERS } }]) {
        try { uids.push(apply_one(object)?.metadata?.uid); } catch (why) {
            faults.push(`${object.kind}/${object.metadata.name}: ${if type_of(why) == "map" { why.message } else { why }}`);
        }
    }
    if !faults.is_empty() {
        // A kind or a Namespace that it lacks may be on its way.
        wake_after(5);
        return report("InvalidPath", faults.take(5).join("; "));
    }
    set_status(#{ objects: wanted + remove_unwanted(source, known.except(wanted), uids), commit: files.commit });
    report("Applied", `${found.objects.len()} objects are applied`);
}

// Gives the `folder`, or else the `reason` why there is none yet.
fn fetch(source) {
    let name = `${source.metadata.name}-source`;
    let found = checkouts::follow_repository(name, source.spec);
    set_status(#{ url: found.repository.status?.url });
    if found.commit == () { return #{ reason: if found.fault == () { "Fetching" } else { "FetchFailed" }, message: found.fault ?? "It is being fetched" }; }
    let place = checkouts::place_for(source, found.commit, ());
    let own = #{ apiVersion: source.apiVersion, kind: "Checkout", metadata: #{ name: place.name } };
    set_status(#{ checkout: place.path, objects: ((source.status?.objects ?? []) + [pointer_to(own)]).distinct() });
    let ready = checkouts::check_out(place.name, #{ repository: name, commit: found.commit });
    if ready.status != "True" { return #{ reason: "Fetching", message: ready.message }; }
    #{ folder: `${place.path}/${source.spec.path ?? "."}`, commit: found.commit, children: [found.repository, own] }
}

fn apply_one(object) {
    // A claim with this mark gets its data back if it is deleted and returns.
    if object.kind == "PersistentVolumeClaim" { object = object.merged(#{ metadata: #{ annotations: #{ "setpoint.local/pruned": "true" } } }); }
    try { return ensure(object); } catch (why) {
        let reason = if type_of(why) == "map" { why.reason };
        if reason == "AlreadyExists" && object.kind == "Namespace" { return; }
        // A Job or a Pod can't be changed, so it is replaced.
        if reason != "Invalid" || object.kind !in ["Job", "Pod"] || !why.message.matches("immutable|be changed") { throw why; }
        delete(resolve(pointer_to(object)), #{ propagation: "Foreground" });
    }
}

// Gives those that stay all the same. An object whose uid is among `uids` has only changed its version.
fn remove_unwanted(source, pointers, uids) {
    let kept = [];
    let served = kinds().pluck("kind");
    for pointer in pointers.where("kind", served) {
        let object = resolve(pointer, #{ wake: false });
        let owners = [object?.metadata?.labels?["setpoint.local/owner"]] + (object?.metadata?.ownerReferences ?? []).pluck("uid");
        if source.metadata.uid !in owners || object.metadata.uid in uids { continue; }
        if object.kind in CONTAINERS || object.metadata.annotations?["setpoint.local/prune"] == "never" { kept.push(pointer); } else { delete(object); }
    }
    kept
}

fn pointer_to(object) { object.only(["apiVersion", "kind"]) + object.metadata.only(["namespace", "name"]) }

fn report(reason, message) {
    set_condition("Ready", reason == "Applied", reason, message);
    if reason in ["Applied", "Fetching"] { remove_condition("Failed"); } else { set_condition("Failed", true, reason, message); }
}
