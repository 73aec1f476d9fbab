// The annotations by which a Deployment's ReplicaSets are its numbered revisions.

export const REVISION = "deployment.kubernetes.io/revision";
// What the Deployment asked for, without and with surge, when a set was last sized.
export const DESIRED = "deployment.kubernetes.io/desired-replicas";
export const MAXIMUM = "deployment.kubernetes.io/max-replicas";
// The numbers that a set has had before, and how many of them are kept.
const EARLIER = "deployment.kubernetes.io/revision-history";
const MOST_EARLIER = 300;
// An old way to ask for a rollback: a revision's number, or 0 for the one before the current.
const ROLL_BACK_TO = "deprecated.deployment.rollback.to";
const NOT_COPIED = [REVISION, DESIRED, MAXIMUM, EARLIER, ROLL_BACK_TO, "kubectl.kubernetes.io/last-applied-configuration"];

fn noted(set, annotation) { whole_number(set?.metadata?.annotations?[annotation]) }

fn without_hash(template) {
    template.merged(#{ metadata: #{ labels: #{ "pod-template-hash": () } } })
}

// The annotations for the current set, which make it the newest revision. The Deployment's own go along, which is how
// a revision keeps its change-cause.
fn revision_notes(deployment, sets) {
    let before = noted(sets.current, REVISION);
    let revision = max(before ?? 0, (noted(sets.old.get(-1), REVISION) ?? 0) + 1);
    let notes = copied_from(deployment).plus(REVISION, `${revision}`);
    if before != () && before < revision {
        let earlier = (sets.current.metadata.annotations[EARLIER]?.split(",") ?? []) + [`${before}`];
        notes[EARLIER] = earlier.skip(earlier.len() - MOST_EARLIER).join(",");
    }
    notes
}

// Gives the Deployment an earlier revision's template if its annotation asks for that, and says whether it did ask.
fn roll_back(deployment, sets) {
    let asked = noted(deployment, ROLL_BACK_TO);
    if asked == () || deployment.spec.paused == true || sets.current == () {
        return false;
    }
    if deployment.metadata.annotations["setpoint.local/file"] != () {
        warn("RollbackIgnored", `${ROLL_BACK_TO} has no effect on a Deployment from a file; change its template there`);
        return false;
    }
    let set = if asked == 0 { sets.old.get(-1) } else { sets.all.find(|set| noted(set, REVISION) == asked) };
    let change = #{ metadata: #{ annotations: #{}.plus(ROLL_BACK_TO, ()) } };
    if set == () {
        warn("DeploymentRollbackRevisionNotFound", `There is no revision ${asked} to go back to`);
    } else if set.metadata.uid != sets.current.metadata.uid {
        change.metadata.annotations += changes(copied_from(deployment), copied_from(set));
        change.spec = #{ template: changes(deployment.spec.template, without_hash(set.spec.template)) };
    }
    patch(deployment, change);
    true
}

private fn copied_from(object) {
    let annotations = object.metadata.annotations ?? #{};
    annotations.only(annotations.keys().except(NOT_COPIED))
}
