"""The differences that docs/differences.md lists, and the values that each server chooses for itself."""

from typing import Any

CHOSEN = {
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "lastTransitionTime",
    "lastPhaseTransitionTime",
    "message",
    "nodePort",
    "healthCheckNodePort",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
}

SLIPS = [
    'LimitRange "" is invalid',
    'reclaimPolicy: Unsupported value: ""',
    "policies: Required value: must specify at least one Policy",
]


def comparable(value: Any, key: str = "") -> Any:
    """An empty list, a null and an absent field all say the same."""
    if isinstance(value, dict):
        is_definition = value.get("kind") == "CustomResourceDefinition"
        left_out = ("managedFields", "status") if is_definition else ("managedFields",)
        kept = {name: comparable(item, name) for name, item in value.items() if name not in left_out}
        return {name: item for name, item in kept.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item, key) for item in value] or None
    if value is not None and (key in CHOSEN or (key in ("clusterIP", "clusterIPs") and value != "None")):
        return "chosen"
    return value


def is_listed(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Slips that one server reads as "unset" or "the same" and the other refuses."""
    complaint = ours.get("message", "") + theirs.get("message", "")
    return any(slip in complaint for slip in SLIPS)
