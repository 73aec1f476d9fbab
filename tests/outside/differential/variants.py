"""Turns each sample object into many: every field in turn is removed, emptied, or given a doubtful value."""

import copy
from pathlib import Path

import yaml

REMOVED = object()
FIXED = {("apiVersion",), ("kind",), ("metadata",)}


def samples():
    files = sorted(Path(__file__).parent.glob("*.yaml"))
    return [sample for file in files for sample in yaml.safe_load_all(file.read_text())]


def replacements(value):
    match value:
        case bool():
            return [not value, "text"]
        case int() | float():
            return [-1, 0, 1, 101, 70000]
        case str():
            return ["", "Bad Value!", "other", "../up", "a.b", "0", "-1", "200%", "x" * 70]
        case list():
            return [[], value + value[:1]]
    return [{}, value | {"Bad Key!": next(iter(value.values()))}] if value else []


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, child in children:
        yield (*path, key), child
        yield from places(child, (*path, key))


def changed(sample, path, value):
    parent = result = copy.deepcopy(sample)
    for key in path[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return result


def variants(sample):
    """Yields (what was changed, object), the sample itself first."""
    yield "unchanged", sample
    for path, value in places(sample):
        if path not in FIXED:
            for other in [REMOVED, *replacements(value)]:
                if other != value:
                    what = "removed" if other is REMOVED else f"= {other!r:.40}"
                    yield f"{'.'.join(map(str, path))} {what}", changed(sample, path, other)
