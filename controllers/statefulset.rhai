// Keeps one Pod for each ordinal of a StatefulSet, with a name, a hostname and claims that outlast it.
// Pods start in order, and stop and update in reverse, one at a time, unless the policy is Parallel.

import "lib/backoff" as backoff;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/revisions" as revisions;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "StatefulSet", max_objects: 1_000_000 };

const NAME = "metadata.name";
const OWNERS = "metadata.ownerReferences";
const ORDINAL = "metadata.labels[apps.kubernetes.io/pod-index]";

fn reconcile(set) {
    if set.is_terminating() {
        return;
    }
    let latest = revisions::record(set);
    let current = children("ControllerRevision").where(NAME, set.status?.currentRevision).get(0) ?? latest;
    claim_pods(set);

    let owned = children("Pod");
    let wanted = numbers(first_ordinal(set), first_ordinal(set) + set.spec.replicas).prefixed(`${set.metadata.name}-`);
    let members = owned.where(NAME, wanted);
    let surplus = owned.without(NAME, wanted).order_by([#{ highest: ORDINAL }]);
    let lagging = wanted.except(members.where(available(set)).pluck(NAME));

    assign_claims(set, members, false);
    assign_claims(set, surplus, true);
    try {
        let busy = bring_up(set, lagging, members.group_by(NAME), current, latest);
        if !busy && !shrink(set, surplus, lagging) && set.spec.updateStrategy.type == "RollingUpdate" {
            roll(set, members, lagging, latest);
        }
    } catch (refusal) {
        report(set, current, latest);
        throw refusal;
    }
    report(set, current, latest);
}

// A matching Pod whose name is not one of the set's would only be deleted as surplus, so it is left alone.
fn claim_pods(set) {
    owners::release_strays(set, "Pod");
    for orphan in owners::orphans(set, "Pod") {
        if orphan.metadata.name == `${set.metadata.name}-${ordinal_in(orphan.metadata.name) ?? 0}` {
            owners::adopt(set, orphan);
        }
    }
}

fn available(set) { pods::available(#{ owner: set.metadata.uid }, set.spec.minReadySeconds) }
fn first_ordinal(set) { set.spec.ordinals?.start ?? 0 }
fn ordinal_in(name) { whole_number(name.split("-")[-1]) }
fn is_ordered(set) { set.spec.podManagementPolicy != "Parallel" }

// Only Pods from the partition upwards get the latest template.
fn takes_latest(set, name) {
    ordinal_in(name) >= first_ordinal(set) + (set.spec.updateStrategy.rollingUpdate?.partition ?? 0)
}

// Makes the missing Pods and clears finished ones away. Returns whether there was any of that to do.
fn bring_up(set, lagging, by_name, current, latest) {
    let missing = [];
    let finished = [];
    for name in if is_ordered(set) { lagging.take(1) } else { lagging } {
        if name in by_name {
            finished += by_name[name].where(pods::FINISHED + pods::LIVE);
            // It may be waiting for a claim that has been deleted.
            if by_name[name][0].satisfies(pods::LIVE + #{ "status.phase": "Pending" }) { make_claims(set, name); }
        } else if make_claims(set, name) {
            missing.push(pod_for(set, name, if takes_latest(set, name) { latest } else { current }));
        }
    }
    pods::create_all(missing.take(pods::BURST));
    if backoff::may_replace(finished) {
        pods::delete_all(finished);
    }
    !missing.is_empty() || !finished.is_empty()
}

// Returns whether the update has to wait for the surplus to go.
fn shrink(set, surplus, lagging) {
    if !is_ordered(set) {
        pods::delete_all(surplus.where(pods::LIVE));
        return false;
    }
    if lagging.is_empty() {
        pods::delete_all(surplus.take(1).where(pods::LIVE));
    }
    lagging.is_empty() && !surplus.is_empty()
}

fn roll(set, members, lagging, latest) {
    let outdated = members.without(revisions::HASH, latest.metadata.name).order_by([#{ highest: ORDINAL }]);
    if !lagging.is_empty() {
        // An outdated Pod that is not ready may never be, as its template may be the broken one. It has
        // nothing to lose by going first, unless the latest template has yet to prove that it is any better.
        let unproven = members.where(NAME, lagging).where(revisions::HASH, latest.metadata.name);
        if !unproven.is_empty() || members.count(pods::LIVE) < members.len() {
            return;
        }
        outdated = outdated.without(pods::READY);
    }
    pods::delete_all(outdated.take(1).filter(|pod| takes_latest(set, pod.metadata.name)));
}

fn pod_for(set, name, revision) {
    let pod = pods::from_template(set, revisions::template_in(revision));
    pod.metadata.name = name;
    pod.metadata.labels += #{
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": `${ordinal_in(name)}`,
        "controller-revision-hash": revision.metadata.name,
    };
    let claimed = claim_templates(set).map(|template| #{
        name: template.metadata.name, persistentVolumeClaim: #{ claimName: claim_name(template, name) },
    });
    let volumes = claimed + (pod.spec.volumes ?? []).without("name", claimed.pluck("name"));
    pod.spec = pod.spec.merged(#{ hostname: name, subdomain: set.spec.serviceName, volumes: volumes.or_unset() });
    pod
}

// ---- Claims

fn claim_templates(set) { set.spec.volumeClaimTemplates ?? [] }
fn claim_name(template, pod_name) { `${template.metadata.name}-${pod_name}` }

// Returns false while a claim of an earlier Pod of this name is still on its way out.
fn make_claims(set, pod_name) {
    for template in claim_templates(set) {
        let name = claim_name(template, pod_name);
        let claim = lookup("PersistentVolumeClaim", name);
        if claim == () {
            let labels = (template.metadata.labels ?? #{}) + (set.spec.selector.matchLabels ?? #{});
            let metadata = template.metadata.only(["annotations", "finalizers"]) + #{
                name: name, labels: labels, ownerReferences: claim_owners(set, (), false).or_unset(),
            };
            create(#{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: metadata, spec: template.spec });
        } else if claim.is_terminating() || owners::controller_of(claim)?.kind == "Pod" {
            return false;
        }
    }
    true
}

// The retention policy is carried out by the garbage collector: a claim is owned by whatever it should go with.
fn claim_owners(set, pod, is_surplus) {
    let policy = set.spec.persistentVolumeClaimRetentionPolicy;
    if is_surplus && policy?.whenScaled == "Delete" {
        [owners::reference(pod)]
    } else if policy?.whenDeleted == "Delete" {
        [owners::reference(set)]
    } else {
        []
    }
}

fn assign_claims(set, some_pods, are_surplus) {
    for template in claim_templates(set) {
        let prefix = claim_name(template, "");
        let named = #{ "metadata.name": some_pods.pluck(NAME).prefixed(prefix) };
        // Claims that have the same owners need the same change, so the first of them shows whether there is any.
        for alike in list("PersistentVolumeClaim", #{ fields: named, wake: [OWNERS] }).partition_by([OWNERS]) {
            for claim in alike {
                let pod = lookup("Pod", claim.metadata.name.sub_string(prefix.len()), #{ wake: false });
                let before = claim.metadata.ownerReferences ?? [];
                let others = before.without("uid", [set.metadata.uid, pod?.metadata?.uid]);
                let after = if pod == () { before } else { others + claim_owners(set, pod, are_surplus) };
                // A claim that something else controls is not ours to give away.
                if others.count(#{ controller: true }) > 0 || (pod != () && after == before) {
                    break;
                }
                patch(claim, #{ metadata: #{ ownerReferences: after.or_unset() } });
            }
        }
    }
}

// ---- Status

fn report(set, current, latest) {
    let owned = children("Pod");
    let live = owned.where(pods::LIVE);
    let updated = live.where(revisions::HASH, latest.metadata.name);
    let has_rolled = owned.len() == set.spec.replicas && updated.count(pods::READY) == set.spec.replicas;
    if has_rolled && set.spec.updateStrategy.type == "RollingUpdate" {
        current = latest;
    }
    set_status(#{
        replicas: owned.len(),
        readyReplicas: live.count(pods::SERVING),
        availableReplicas: live.count(available(set)),
        currentRevision: current.metadata.name,
        currentReplicas: live.where(revisions::HASH, current.metadata.name).len(),
        updateRevision: latest.metadata.name,
        updatedReplicas: updated.len(),
    });
    revisions::trim(set, [current.metadata.name, latest.metadata.name]);
}
