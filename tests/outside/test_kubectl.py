"""kubectl's everyday commands, none of which may print a warning."""

import pytest
import yaml
from conftest import Project, eventually


@pytest.fixture
def kubectl(daemon: Project):
    """Runs a command line, which must succeed and leave stderr empty."""

    def run(line, stdin=""):
        return daemon.quietly("kubectl", *line.split(), stdin=stdin)

    return run


def web(*variables):
    container = {"name": "app", "image": "app:1", "env": [{"name": name, "value": "1"} for name in variables]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return yaml.safe_dump({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})


@pytest.mark.parametrize("way", ["", "--server-side"])
def test_apply_and_diff_add_and_remove_fields(daemon, kubectl, way):
    kubectl(f"apply {way} -f -", web("A", "B"))
    kubectl("rollout status deployment/web")
    assert kubectl(f"diff {way} -f -", web("A", "B")) == ""
    difference = daemon.attempt("kubectl", *f"diff {way} -f -".split(), stdin=web("A"))
    assert (difference.returncode, difference.stderr) == (1, "")
    assert "-        - name: B" in difference.stdout
    kubectl(f"apply {way} -f -", web("A"))
    assert kubectl("get deployment/web -o jsonpath={..env[*].name}") == "A"
    refusal = daemon.attempt("kubectl", *f"apply {way} -f -".split(), stdin=web("A").replace("replicas", "replica"))
    assert "did you mean `replicas`?" in refusal.stderr


def test_an_object_can_move_from_client_side_to_server_side_apply(kubectl):
    kubectl("apply -f -", web("A", "B"))
    kubectl("apply --server-side -f -", web("A", "B"))
    kubectl("apply --server-side -f -", web("B"))
    assert kubectl("get deployment/web -o jsonpath={..env[*].name}") == "B"


def test_a_deployment_through_its_whole_life(daemon, kubectl):
    daemon.spawn("watch.log", "kubectl", "get", "pods", "-w")
    kubectl("create deployment web --image=app:1 --port=80")
    kubectl("wait deployment/web --for=condition=Available")
    kubectl("scale deployment/web --current-replicas=1 --replicas=2")
    kubectl("scale deployment/web --replicas=3")
    kubectl("set image deployment/web app=app:2")
    kubectl("label deployment/web tier=front")
    kubectl('patch deployment/web -p {"spec":{"revisionHistoryLimit":7}}')
    kubectl("rollout status deployment/web")
    daemon.env["KUBE_EDITOR"] = "sed -i s/tier:.front/tier:\\ back/"
    kubectl("edit deployment/web")
    kubectl("expose deployment/web")
    kubectl("rollout undo deployment/web")
    kubectl("rollout status deployment/web")

    row = kubectl("get deployments -o wide -l tier=back").splitlines()[1].split()
    assert row[:4] + row[5:] == ["web", "3/3", "3", "3", "app", "app:1", "app=web"]
    assert "service/web" in kubectl("get all")
    assert "ScalingReplicaSet" in kubectl("events --for deployment/web")
    assert "3 desired | 3 updated" in kubectl("describe deployment/web")
    for kind in ("pods", "services", "replicasets", "nodes", "namespaces"):
        assert "Name:" in kubectl(f"describe {kind}")
    eventually(lambda: "web-" in daemon.attempt("kubectl", "top", "pods").stdout)
    kubectl("delete deployment/web service/web --cascade=foreground")
    assert daemon.get("pods")["items"] == []
    eventually(lambda: "Running" in daemon.log("watch.log") and "Terminating" in daemon.log("watch.log"))


def test_objects_sent_as_protobuf_are_those_that_json_gives(daemon, kubectl):
    def essence(line, stdin=""):
        made = yaml.safe_load(daemon.kubectl(*line.split(), "--dry-run=server", "-o", "yaml", stdin=stdin))
        return {key: value for key, value in made.items() if key != "metadata"}

    for line in [
        "deployment a --image=app --replicas=0 --port=80",
        "configmap a --from-literal=k=v --from-literal=empty=",
        "secret generic a --from-literal=k=v",
        "cronjob a --image=app --schedule=@daily",
        "service clusterip a --clusterip=None --tcp=80:http",
        "quota a --hard=cpu=500m,pods=2",
        "poddisruptionbudget a --selector=app=a --min-available=50%",
        "ingress a --rule=example.test/a*=a:80",
        "role a --verb=get --resource=pods",
        "priorityclass a --value=-5",
    ]:
        as_json = kubectl(f"create {line} --dry-run=client -o json")
        assert essence(f"create {line}") == essence("create -f -", as_json), line


def test_discovery_explain_and_access_reviews(kubectl):
    assert "Server Version: v1.34" in kubectl("version")
    assert "deployments" in kubectl("api-resources --verbs=list")
    assert "terminationGracePeriodSeconds" in kubectl("explain deployment.spec.template.spec")
    assert "image" in kubectl("explain job.spec.template.spec.containers.args").split("DESCRIPTION:")[1]
    assert kubectl("auth can-i delete pods") == "yes\n"
    assert "setpoint" in kubectl("auth whoami")
    kubectl("create serviceaccount robot")
    assert "default:robot" in kubectl(f"auth whoami --token {kubectl('create token robot')}")
