"""The chart that `helm create` makes, through a release's whole life."""

import json


def test_install_upgrade_rollback_and_uninstall(daemon):
    def helm(line):
        return daemon.quietly("helm", *line.split())

    def ready():
        return daemon.get("deployment/shop", "-n", "shop")["status"]["readyReplicas"]

    helm("create shop")
    helm("install shop ./shop -n shop --create-namespace --wait --set ingress.enabled=true")
    assert ready() == 1
    helm("upgrade shop ./shop -n shop --wait --set replicaCount=3 --set image.tag=2")
    assert ready() == 3
    helm("rollback shop 1 -n shop --wait")
    assert ready() == 1
    history = json.loads(helm("history shop -n shop -o json"))
    assert [release["status"] for release in history] == ["superseded", "superseded", "deployed"]
    helm("uninstall shop -n shop --wait")
    assert daemon.get("deployments,services,secrets,ingresses", "-n", "shop")["items"] == []
