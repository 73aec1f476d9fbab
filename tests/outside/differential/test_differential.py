"""Sends the same objects, valid and invalid, to Setpoint and to a real API server as dry runs.

Both must give the same verdict and, for an object that they accept, the same object back. What may differ is in
`allowed.py`, and in the manual's page on differences. DIFFERENTIAL_SHARE=5 tries a fifth of the variants.
"""

import http.client
import os
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from allowed import comparable, is_listed
from conftest import Project
from reference import reference_cluster
from server import NAMESPACE, Object, Server
from variants import samples, variants

SHARE = int(os.environ.get("DIFFERENTIAL_SHARE", "1"))
# Setpoint mounts no token in a Pod, so the reference is asked not to.
ACCOUNT = {
    "apiVersion": "v1",
    "kind": "ServiceAccount",
    "metadata": {"name": "default"},
    "automountServiceAccountToken": False,
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Server]]:
    """Setpoint and the reference. Neither has controllers, so that objects stay as they were written."""
    folder = tmp_path_factory.mktemp("differential")
    scripts = (Path(__file__).parents[3] / "controllers").glob("*.rhai")
    built_in = ["scheduler", *(script.stem for script in scripts if "." not in script.stem)]
    with closing(Project(folder / "project")) as project, reference_cluster(folder / "cluster", "--bare") as cluster:
        project.start("--runtime", "none", "--disable", ",".join(built_in))
        both = [Server(project.kubeconfig), Server(cluster.kubeconfig)]
        for server in both:
            server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
            server.create(ACCOUNT)
            for sample in samples():
                if sample["kind"] == "CustomResourceDefinition":
                    server.create(sample)
        yield both


def differences(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys()):
            yield from differences(ours.get(key), theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}.{index}")
    elif ours != theirs:
        yield f"{path} is {ours!r:.150} here and {theirs!r:.150} there"


def merge_patch(before: Any, after: Any) -> Any:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = {key: merge_patch(before.get(key), value) for key, value in after.items() if before.get(key) != value}
    return dict.fromkeys(before.keys() - after.keys()) | changed


def dry_run(server: Server, method: str, path: str, sample: Object, variant: Object) -> tuple[int, Any]:
    if method == "PATCH":
        variant = merge_patch(sample, variant)
    elif method == "PUT":
        version = {"resourceVersion": server.send("GET", path)[1]["metadata"]["resourceVersion"]}
        variant = variant | {"metadata": variant["metadata"] | version}
    return server.send(method, f"{path}?dryRun=All", variant)


def compare(servers: list[Server], sample: Object, method: str, path: str) -> list[str]:
    found, seen = [], set()
    for what, variant in variants(sample):
        if what != "unchanged" and zlib.crc32(what.encode()) % SHARE:
            continue
        code, ours = dry_run(servers[0], method, path, sample, variant)
        assert code < 500, f"{what}: {ours}"
        try:
            expected, theirs = dry_run(servers[1], method, path, sample, variant)
        except http.client.RemoteDisconnected:
            # A few of these make the reference's handler panic, which is no verdict.
            continue
        assert what != "unchanged" or expected < 300, theirs["message"][:300]
        if (code < 300) != (expected < 300) and not is_listed(ours, theirs):
            complaint = (ours if code >= 300 else theirs)["message"].split("invalid: ")[-1]
            found.append(f"{method} {what}: {code} here, {expected} there: {complaint!r:.300}")
        elif code < 300 and expected < 300:
            news = set(differences(comparable(ours), comparable(theirs))) - seen
            found += [f"{method} {what}: {difference}" for difference in sorted(news)]
            seen |= news
    return found


@pytest.mark.parametrize("sample", samples(), ids=lambda sample: f"{sample['kind']}-{sample['metadata']['name']}")
def test_creates_and_updates_get_the_same_verdict_and_defaults(servers: list[Server], sample: Object) -> None:
    collection = servers[1].collection(sample)
    own = f"{collection}/{sample['metadata']['name']}"
    is_definition = sample["kind"] == "CustomResourceDefinition"
    found = compare(servers, twin(sample) if is_definition else sample, "POST", collection)
    for server in servers:
        server.create(sample)
    try:
        # The reference refuses to replace these without the fields that it filled in itself.
        found += compare(servers, sample, "PATCH" if sample["kind"] in ("Pod", "Job") else "PUT", own)
    finally:
        for server in [] if is_definition else servers:
            server.send("DELETE", own, {"propagationPolicy": "Background", "gracePeriodSeconds": 0})
    assert not found, "\n".join(found)


def twin(definition: Object) -> Object:
    """The same definition in another group, because the sample itself is installed."""
    group = f"twin.{definition['spec']['group']}"
    name = f"{definition['spec']['names']['plural']}.{group}"
    return definition | {"metadata": {"name": name}, "spec": definition["spec"] | {"group": group}}
