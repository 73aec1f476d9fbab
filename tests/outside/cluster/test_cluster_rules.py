"""The example rules on real Kubernetes, unchanged, as admission webhooks."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import yaml
from bundled import install, start
from conftest import eventually

EXAMPLE = Path(__file__).parents[3] / "examples" / "rules"
SHOP = (EXAMPLE / "manifests" / "shop.yaml").read_text()
UNOWNED = SHOP.replace("  labels: {team: retail}\n", "")
CONFIGURATIONS = "validatingwebhookconfigurations,mutatingwebhookconfigurations"


@pytest.fixture
def admin(project, cluster):
    project.env["KUBECONFIG"] = str(cluster.kubeconfig)
    yield project
    print(*(path.read_text() for path in project.root.glob("*.log")))
    project.kubectl("delete", CONFIGURATIONS, "--all")
    project.kubectl("delete", "deployments,ingresses", "--all")


def refusal(admin, manifest, *flags):
    """Empty if the manifest is taken."""
    finished = admin.attempt("kubectl", "apply", "-f", "-", *flags, stdin=manifest)
    return finished.stderr if finished.returncode else ""


def ingress(name):
    spec = {"rules": [{"host": "shop.example"}]}
    return json.dumps(
        {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": spec}
    )


def test_the_bundle_serves_the_rules_from_every_replica_and_never_blocks_itself(admin):
    shutil.copytree(EXAMPLE / "controllers", admin.root / "controllers", dirs_exist_ok=True)
    admin.kubectl("apply", "-f", "-", stdin=UNOWNED.replace("shop\n", "older\n", 1).replace("app: shop", "app: older"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def through(address):
        """There is no kube-proxy, so the Service is a name for one replica's address."""

        def edit(printed):
            objects = list(yaml.safe_load_all(printed.replace("8443", str(port))))
            service = next(item for item in objects if item["kind"] == "Service")
            service["spec"] = {"type": "ExternalName", "externalName": address, "ports": service["spec"]["ports"]}
            return yaml.safe_dump_all(objects)

        # Its own Deployment has no team, and its image no version.
        return install(admin, "rules", "--image", "setpoint", edit=edit)

    bundle = through("127.0.0.2")
    eventually(lambda: "failed calling webhook" in refusal(admin, SHOP, "--dry-run=server"))
    admin.kubectl("-n", "tools", "scale", "deployment/rules", "--replicas=2")
    admin.kubectl("-n", "tools", "rollout", "restart", "deployment/rules")
    eventually(lambda: len(admin.get("-n", "tools", "pods")["items"]) == 3)

    leader = start(admin, bundle, "first.log", "127.0.0.2")
    eventually(lambda: "the controllers are running" in admin.log("first.log"))
    start(admin, bundle, "second.log", "127.0.0.3")
    eventually(lambda: "standing by" in admin.log("second.log"))
    eventually(lambda: "rule require-team: metadata.labels.team: say which team" in refusal(admin, UNOWNED))
    assert "spec.template.spec.containers[0].image" in refusal(admin, SHOP.replace(":1.4", ":latest"))
    assert refusal(admin, SHOP) == ""
    pod = eventually(lambda: admin.get("pods", "-l", "app=shop")["items"][0])
    assert [container["name"] for container in pod["spec"]["containers"]] == ["web", "shipper"]

    admin.kubectl("scale", "deployment/older", "--replicas=2")
    admin.kubectl("annotate", "deployment/older", "a=b")
    admin.kubectl("annotate", "pods", "-l", "app=older", "a=b")
    assert "say which team" in admin.attempt("kubectl", "label", "deployment/shop", "team-").stderr
    listed = json.loads(admin.attempt("setpoint", "audit", "-o", "json").stdout)["violations"]
    assert [it["name"] for it in listed if it["namespace"] == "default"] == ["older"]

    assert refusal(admin, ingress("first")) == ""
    eventually(lambda: "belongs to default/first" in refusal(admin, ingress("second"), "--dry-run=server"))

    # The standby answers too, with a certificate from the same authority, while the Lease is still the other's.
    through("127.0.0.3")
    leader.kill()
    eventually(lambda: "say which team" in refusal(admin, UNOWNED))
    assert "the controllers are running" not in admin.log("second.log")
    assert "forbidden" not in admin.log("first.log") + admin.log("second.log")


def test_from_this_machine_the_rules_hold_while_the_process_runs(admin):
    rule = """const CONTROLS = #{ apiVersion: "apps/v1", kind: "Deployment", operations: ["UPDATE", "DELETE"] };
        fn validate(it, request) {
            if request.operation == "DELETE" { deny("it stays"); }
            if it.spec.replicas > MOST { deny("spec.replicas", "too many"); }
            if it.spec.replicas == 0 { warn("nothing will run"); }
        }"""
    admin.write("controllers/few.rhai", rule.replace("MOST", "2"))
    admin.kubectl("apply", "-f", "-", stdin=SHOP)
    process = admin.spawn("run.log", "setpoint", "run", "--cluster")

    def scale(replicas):
        return admin.attempt("kubectl", "scale", "deployment/shop", f"--replicas={replicas}", "--dry-run=server").stderr

    eventually(lambda: "spec.replicas: too many" in scale(3))
    assert "Warning: rule few: nothing will run" in scale(0)
    assert "it stays" in admin.attempt("kubectl", "delete", "deployment/shop").stderr
    admin.write("controllers/few.rhai", rule.replace("MOST", "3"))
    eventually(lambda: scale(3) == "")
    process.terminate()
    assert process.wait(30) == 0
    assert admin.get(CONFIGURATIONS)["items"] == []
