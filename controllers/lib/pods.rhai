// What the controllers of Pods share: the states of a Pod as filters, and making Pods from a template.

import "lib/conditions" as conditions;
import "lib/owners" as owners;

export const FINISHED = #{ "status.phase": ["Succeeded", "Failed"] };
export const UNFINISHED = #{ "status.phase": ["Pending", "Running", "Unknown"] };
export const LIVE = #{ "metadata.deletionTimestamp": () };
export const READY = #{ "status.conditions[type=Ready].status": "True" };
// The Pods that count as replicas: neither finished nor on their way out.
export const ACTIVE = LIVE + UNFINISHED;
export const SERVING = ACTIVE + READY;

// The most Pods to make in one pass. A larger change is spread over several, so that other objects get their turn.
export const BURST = 500;

const READY_SINCE = "status.conditions[type=Ready].lastTransitionTime";
const DELETION_COST = "metadata.annotations[controller.kubernetes.io/pod-deletion-cost]";

// The object's own Pods that pass a filter. Only their coming and going wakes the caller.
fn owned(filter) { children("Pod", #{ fields: filter, wake: "existence" }) }
fn how_many(filter) { count_children("Pod", #{ fields: filter }) }

// A filter for the Pods that have been ready for so many seconds.
// Wakes the caller when the next will have been, of the Pods that `list` gives for `among`.
fn available(among, seconds) {
    if (seconds ?? 0) == 0 {
        return SERVING;
    }
    let too_young = #{ above: timestamp(now() - seconds) };
    let next = list("Pod", among + #{ fields: SERVING.plus(READY_SINCE, too_young) }).pluck(READY_SINCE).lowest();
    if next != () {
        wake_at(time(next) + seconds);
    }
    SERVING.plus(READY_SINCE, #{ not: too_young })
}

// The same for one Pod. Wakes the caller when it will have been.
fn is_available(pod, seconds) {
    let since = if (seconds ?? 0) > 0 { pod.get_path(READY_SINCE) };
    pod.satisfies(SERVING) && (since == () || has_come(time(since) + seconds))
}

// The order in which to give Pods up, so that the least work and service is lost.
fn least_useful_first(pods) {
    pods.order_by([
        #{ first: #{ "spec.nodeName": () } },
        #{ first: #{ "status.phase": "Pending" } },
        #{ first: #{ "status.phase": "Unknown" } },
        #{ last: READY },
        #{ lowest: DELETION_COST },
        #{ commonest: "spec.nodeName" },
        #{ highest: READY_SINCE },
        #{ highest: "status.containerStatuses[0].restartCount" },
        #{ highest: "metadata.creationTimestamp" },
    ])
}

// A Pod for `owner` to create, with a generated name.
fn from_template(owner, template) {
    #{
        apiVersion: "v1", kind: "Pod",
        metadata: #{
            generateName: `${owner.metadata.name}-`,
            labels: template.metadata?.labels ?? #{},
            annotations: template.metadata?.annotations ?? #{},
            finalizers: template.metadata?.finalizers ?? [],
            ownerReferences: [owners::reference(owner)],
        },
        spec: template.spec,
    }
}

// Whether two Pod templates mean the same, even if one was stored before a default existed.
fn same_template(one, other) {
    one == other || template_with_defaults(one) == template_with_defaults(other)
}

// Creates Pods and says so in one Event. A refusal becomes a warning and is thrown on.
fn create_all(pods) {
    let made = [];
    try {
        for pod in pods {
            made.push(create(pod));
        }
    } catch (refusal) {
        warn("FailedCreate", `Error creating: ${refusal.message}`);
        throw refusal;
    }
    announce("SuccessfulCreate", "Created", made);
}

fn delete_all(pods) {
    for pod in pods {
        delete(pod);
    }
    announce("SuccessfulDelete", "Deleted", pods);
}

// Deletes a Pod that is not at fault, and marks it so that a Job's failure policy can tell.
fn disrupt(pod, reason, message, options) {
    let mark = conditions::make("DisruptionTarget", true, reason, message);
    let status = #{ conditions: conditions::put(pod.status.conditions, mark) };
    // With no grace, no node agent will report how the Pod ended.
    if options.grace == 0 {
        status.phase = "Failed";
    }
    if !pod.satisfies(FINISHED) {
        patch(pod, #{ status: status }, #{ subresource: "status" });
    }
    delete(pod, options);
}

private fn announce(reason, verb, pods) {
    switch pods.len() {
        0 => (),
        1 => event(reason, `${verb} pod: ${pods[0].metadata.name}`),
        _ => event(reason, `${verb} ${pods.len()} pods`),
    }
}
