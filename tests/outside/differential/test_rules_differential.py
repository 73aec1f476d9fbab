"""Pod Security and ValidatingAdmissionPolicies give the verdicts that a real API server gives."""

import copy
import re
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from conftest import Project, eventually
from reference import reference_cluster
from server import Server

CASES = yaml.safe_load((Path(__file__).parent / "rules" / "policies.yaml").read_text())
PODS = yaml.safe_load((Path(__file__).parent / "rules" / "pods.yaml").read_text())
ADMISSION = "admissionregistration.k8s.io/v1"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    with closing(Project(folder / "project")) as project, reference_cluster(folder / "cluster", "--bare") as cluster:
        project.start("--runtime", "none", "--disable", "deployment,scheduler")
        yield [Server(project.kubeconfig), Server(cluster.kubeconfig)]


def named(version, kind, name, **fields):
    return merged({"apiVersion": version, "kind": kind, "metadata": {"name": name}}, fields)


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return copy.deepcopy(changes)
    both = {key: merged(base.get(key), changes[key]) if key in changes else base[key] for key in base | changes}
    return {key: value for key, value in both.items() if value is not None}


def namespace(servers, name, labels):
    for server in servers:
        server.create(named("v1", "Namespace", name, metadata={"labels": labels}))
        server.create(named("v1", "ServiceAccount", "default", automountServiceAccountToken=False), name)


def pod(base, changes):
    """`container` stands for the Pod's first container, and `init` for a like one that runs before it."""
    whole = merged(base, changes)
    container = merged({"name": "main", "image": "web:1"}, whole.pop("container", {}))
    spec = {"containers": [container]}
    if "init" in whole:
        spec["initContainers"] = [merged(container | {"name": "first"}, whole.pop("init"))]
    return merged(named("v1", "Pod", "it", spec=spec), whole)


def deployment(template):
    labels = {"app": "web"}
    template = {"metadata": merged(template["metadata"], {"name": None, "labels": labels}), "spec": template["spec"]}
    return named("apps/v1", "Deployment", "it", spec={"selector": {"matchLabels": labels}, "template": template})


@pytest.mark.parametrize("version", ["latest", "v1.31", "v1.24", "v1.21"])
@pytest.mark.parametrize("level", ["privileged", "baseline", "restricted"])
def test_pod_security_gives_the_same_verdicts(servers, level, version):
    home = f"{level}-{version.replace('.', '-')}"
    prefix = "pod-security.kubernetes.io/"
    namespace(servers, home, {f"{prefix}enforce": level, f"{prefix}enforce-version": version})

    def verdict(server, body):
        code, reply = server.send("POST", f"{server.collection(body, home)}?dryRun=All", body)
        assert code == 201 or "PodSecurity" in reply["message"], reply["message"]
        return code, code == 201 and any("PodSecurity" in warning for warning in server.warnings)

    found, codes = [], set()
    for base in PODS["bases"]:
        for changes in PODS["changes"]:
            for body in pod(base, changes), deployment(pod(base, changes)):
                ours, theirs = (verdict(server, body) for server in servers)
                codes.add(theirs[0])
                found += [f"{body['kind']} {changes}: {ours} here, {theirs} there"] * (ours != theirs)
    assert not found, "\n".join(found)
    assert codes == ({201} if level == "privileged" else {201, 403})


def test_the_labels_of_pod_security_are_checked_alike(servers):
    for labels in PODS["labels"]:
        labels = {f"pod-security.kubernetes.io/{key}": value for key, value in labels.items()}
        body = named("v1", "Namespace", "labelled", metadata={"labels": labels})
        ours, theirs = (server.send("POST", "/api/v1/namespaces?dryRun=All", body)[0] < 300 for server in servers)
        assert ours == theirs, labels


SAMPLES = {
    "Pod": pod({}, {}),
    "Deployment": deployment(pod({}, {})),
    "ConfigMap": named("v1", "ConfigMap", "it"),
    "Service": named("v1", "Service", "it", spec={"ports": [{"port": 80}]}),
    "PriorityClass": named("scheduling.k8s.io/v1", "PriorityClass", "it", value=1),
    "HorizontalPodAutoscaler": named(
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        "it",
        spec={"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    ),
}


def policy_of(name, case):
    sample = SAMPLES[case["kind"]]
    plural = case["kind"].lower() + ("es" if case["kind"].endswith("s") else "s")
    rule = {
        "apiGroups": [sample["apiVersion"].rpartition("/")[0]],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [plural],
    }
    spec = merged({"matchConstraints": {"resourceRules": [rule | case.get("rule", {})]}}, case["policy"])
    scope = {"namespaceSelector": {"matchLabels": {"case": name}}}
    binding = merged(
        {"policyName": name, "validationActions": ["Deny"], "matchResources": scope}, case.get("binding", {})
    )
    return [
        named(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec),
        named(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def attempt(server, home, sample, write):
    """The code, the policy's message, and the number of its warnings."""
    path = server.collection(sample, home)
    if "delete" in write:
        code, reply = server.send("DELETE", f"{path}/{write['delete']}?dryRun=All")
    elif "patch" in write:
        code, reply = server.send("PATCH", f"{path}/{write.get('at', 'it')}?dryRun=All", write["patch"])
    else:
        write = merged({"metadata": {"name": "new"}}, write)
        body = pod({}, write) if sample["kind"] == "Pod" else merged(sample, write)
        code, reply = server.send("POST", f"{path}?dryRun=All", body)
    message = reply["message"] if code >= 300 else ""
    assert code < 300 or "ValidatingAdmissionPolicy" in message, message
    # An error in an expression or a binding is told in each server's own words.
    message = re.sub(r"(denied request: )(.*resulted in error|.*param).*", r"\1an error", message, flags=re.DOTALL)
    return code, message, sum("ValidatingAdmissionPolicy" in warning for warning in server.warnings)


@pytest.fixture(scope="module")
def policies(servers):
    for name, case in CASES["policies"].items():
        namespace(servers, name, {"case": name} | case.get("labels", {}))
        for server in servers:
            for stored in case.get("stored", []):
                server.create(merged(SAMPLES[stored.get("kind", case["kind"])], stored), name)
    # The reference takes policies up a moment late, and all at once, so the last shows that the others are in force.
    last = {"kind": "ConfigMap", "policy": {"validations": [{"expression": "false"}]}}
    namespace(servers, "last", {"case": "last"})
    for server in servers:
        for name, case in [*CASES["policies"].items(), ("last", last)]:
            for part in policy_of(name, case):
                server.create(part)
        eventually(lambda server=server: attempt(server, "last", SAMPLES["ConfigMap"], {})[0] == 422)


@pytest.mark.parametrize("name", CASES["policies"])
def test_a_policy_gives_the_same_verdicts_and_messages(servers, policies, name):
    case = CASES["policies"][name]

    def compare():
        for expected in ("passes", "warned", "refused"):
            for write in case.get(expected, []):
                ours, theirs = (attempt(server, name, SAMPLES[case["kind"]], write) for server in servers)
                assert ours == theirs, write
                assert expected == ("refused" if theirs[0] >= 300 else "warned" if theirs[2] else "passes"), write
        return True

    # The reference may still be loading the parameters.
    eventually(compare, 5)


@pytest.mark.parametrize("case", CASES["invalid"], ids=lambda case: case["why"])
def test_a_policy_or_binding_that_cannot_work_is_refused_by_both(servers, case):
    valid = {"kind": "ConfigMap", "policy": {"validations": [{"expression": "true"}]}}
    for server in servers:
        parts = policy_of("invalid", merged(valid, case))
        codes = [server.send("POST", f"{server.collection(part)}?dryRun=All", part)[0] for part in parts]
        assert codes == ([201, 422] if "binding" in case else [422, 201])
