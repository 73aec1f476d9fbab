"""What is compared once two control planes have settled: all but generated names, addresses, times and wording."""

import json
from collections import Counter

REVISION = "deployment.kubernetes.io/revision"
ANNOTATIONS = [
    REVISION,
    "deployment.kubernetes.io/revision-history",
    "deprecated.deployment.rollback.to",
    "kubernetes.io/change-cause",
    "controller.kubernetes.io/pod-deletion-cost",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-index-failure-count",
]
# Of a status, besides its numbers and conditions.
TEXTS = ["completedIndexes", "failedIndexes", "phase"]
# Which of these a rollout under way shows on Kubernetes depends on which of two writes came first.
SYNONYMS = {"NewReplicaSetCreated": "ReplicaSetUpdated", "FoundNewReplicaSet": "ReplicaSetUpdated"}


def image(template):
    return template["spec"]["containers"][0]["image"]


def is_ready(pod):
    return any(it["type"] == "Ready" and it["status"] == "True" for it in pod["status"].get("conditions", []))


def describe(item, workload):
    """One line that is the same for an object and for its counterpart. `workload` is the kind that is being played."""
    kind, meta, spec, status = item["kind"], item["metadata"], item.get("spec", {}), item.get("status", {})
    facts = {key: meta.get("annotations", {}).get(key) for key in ANNOTATIONS}
    facts |= {key: value for key, value in status.items() if isinstance(value, int) or key in TEXTS}
    facts["observedGeneration"] = facts.get("observedGeneration") == meta.get("generation", 0)
    facts["terminating"] = "deletionTimestamp" in meta
    facts["finalizers"] = sorted(meta.get("finalizers", []))
    facts["owners"] = sorted(owner["kind"] for owner in meta.get("ownerReferences", []))
    facts["conditions"] = sorted(
        f"{it['type']}={it['status']} {SYNONYMS.get(it.get('reason'), it.get('reason'))}"
        for it in status.get("conditions") or []
    )
    if kind == "Pod":
        # Which of its equally good Pods a set gives up is chance, and their images can differ.
        facts["image"] = workload not in ("ReplicaSet", "ReplicationController") and image(item)
        facts["name"] = workload == "StatefulSet" and meta["name"]
        facts |= {"conditions": None, "ready": is_ready(item), "app": meta["labels"].get("app")}
        del facts["observedGeneration"]
    elif kind == "ControllerRevision":
        facts |= {"image": image(item["data"]["spec"]["template"]), "revision": item["revision"]}
    elif kind == "PersistentVolumeClaim":
        facts["name"] = meta["name"]
    elif kind == "Endpoints":
        subsets = item.get("subsets") or []
        facts = {key: sum(len(it.get(key, [])) for it in subsets) for key in ("addresses", "notReadyAddresses")}
    elif "template" in spec:
        facts |= {"image": image(spec["template"]), "wanted": spec.get("replicas")}
        facts["isCurrent"] = kind == "StatefulSet" and status.get("currentRevision") == status.get("updateRevision")
    return f"{kind} {json.dumps({key: value for key, value in facts.items() if value}, sort_keys=True)}"


def picture(objects, workload):
    """How often each line occurs. Endpoints count one by one, as their division into slices is free."""
    lines = Counter()
    newest = max((it.get("revision", 0) for it in objects), default=0)
    for item in objects:
        if workload == "DaemonSet" and item.get("revision", newest) < newest:
            # Which of them are kept depends on the order in which their Pods went.
            lines["an old revision"] += 1
        elif item["kind"] == "EndpointSlice":
            lines.update(f"endpoint {sorted(it['conditions'].items())}" for it in item.get("endpoints") or [])
        elif item["kind"] != "ServiceAccount":
            lines[describe(item, workload)] += 1
    if workload == "DaemonSet":
        # Which Node goes first is chance, so only the Pods' spread counts.
        nodes = Counter(
            it["spec"].get("nodeName")
            for it in objects
            if it["kind"] == "Pod" and it["metadata"].get("ownerReferences")
        )
        lines[f"Pods on each Node: {sorted(nodes.values())}"] += 1
    return lines
