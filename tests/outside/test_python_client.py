"""The official Python client, which refuses any object that lacks a required field, and an operator built on kopf."""

import inspect
import re
import sys
from pathlib import Path

import kubernetes
import pytest
import yaml
from conftest import eventually

SAMPLES = Path(__file__).parent / "differential"

OPERATOR = """
import kopf

@kopf.on.create("example.test", "v1", "notes")
def created(spec, **_):
    return spec["text"]

@kopf.on.update("example.test", "v1", "notes")
def updated(spec, **_):
    return spec["text"]

@kopf.on.delete("example.test", "v1", "notes")
def deleted(name, logger, **_):
    logger.info(f"farewell to {name}")
"""

DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: notes.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Note, plural: notes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def listers(client):
    """The client's function that lists everything of a kind, by API version and kind."""
    found = {}
    for name, api in inspect.getmembers(kubernetes.client, inspect.isclass):
        if match := re.fullmatch(r"(\w+?)(V\d)Api", name):
            for method, lister in inspect.getmembers(api(client), inspect.ismethod):
                if listed := re.fullmatch(r"list_(?!namespaced_)(\w+?)(_for_all_namespaces)?", method):
                    found[match[1].lower(), match[2].lower(), listed[1].replace("_", "")] = lister
    return found


@pytest.mark.filterwarnings("error::UserWarning")
def test_every_kind_can_be_listed_and_watched(daemon):
    # First, since the samples bring a Node that takes no Pods.
    daemon.kubectl("create", "deployment", "running", "--image=app")
    daemon.kubectl("rollout", "status", "deployment/running")
    samples = [sample for file in SAMPLES.glob("*.yaml") for sample in yaml.safe_load_all(file.read_text()) if sample]
    daemon.attempt("kubectl", "create", "-f", "-", stdin=yaml.safe_dump_all(samples))
    client = kubernetes.config.new_client_from_config(str(daemon.kubeconfig))
    assert kubernetes.client.VersionApi(client).get_code().minor == "34"
    known, watched = listers(client), set()
    for row in daemon.kubectl("api-resources", "--verbs=watch", "--no-headers").splitlines():
        api_version, _, kind = row.split()[-3:]
        group, _, version = api_version.rpartition("/")
        prefix = (group or "core").split(".")[0]
        matches = [it for key, it in known.items() if key[0].startswith(prefix) and key[1:] == (version, kind.lower())]
        if not matches:
            assert "k8s.io" not in group and "." in group, f"the client has no function for {kind}"
            continue
        if matches[0]().items:
            event = next(kubernetes.watch.Watch().stream(matches[0], timeout_seconds=30))
            assert (event["type"], event["object"].kind) == ("ADDED", kind)
            watched.add(kind)
        else:
            assert list(kubernetes.watch.Watch().stream(matches[0], timeout_seconds=1)) == []
    assert len(watched) >= 35, watched


def test_a_kopf_operator_handles_create_update_and_delete(daemon):
    daemon.kubectl("apply", "-f", "-", stdin=DEFINITION)
    daemon.write("notes.py", OPERATOR)
    daemon.spawn("kopf.log", sys.executable, "-m", "kopf", "run", "--all-namespaces", "notes.py")
    note = {"apiVersion": "example.test/v1", "kind": "Note", "metadata": {"name": "a"}}
    daemon.apply(note | {"spec": {"text": "first"}})
    eventually(lambda: daemon.get("note/a")["status"]["created"] == "first")
    daemon.apply(note | {"spec": {"text": "second"}})
    eventually(lambda: daemon.get("note/a")["status"]["updated"] == "second")
    daemon.kubectl("delete", "note/a")
    assert "farewell to a" in daemon.log("kopf.log")
    assert not re.search("WARNING|ERROR|Warning", daemon.log("kopf.log")), daemon.log("kopf.log")
