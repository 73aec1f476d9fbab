"""Services over host Pods: the proxy, rollouts, names, the autoscaler and the example stack."""

import errno
import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import eventually
from machine import (
    OUTER_ADDRESS,
    SERVER,
    Load,
    Machine,
    fetch,
    free_port,
    is_ready,
    named,
    pod,
    server,
    service,
    sh,
    workload,
)


def test_twenty_rolling_updates_under_load_lose_no_request(machine: Machine) -> None:
    port = free_port()

    def roll_to(version: int) -> None:
        container = server(port, env=[{"name": "VERSION", "value": str(version)}])
        machine.declare(workload("web", container, 1 + version % 2), service("web", port))

    def has_rolled_to(version: int) -> bool:
        return {it["spec"]["containers"][0]["env"][0]["value"] for it in machine.pods("web")} == {str(version)}

    roll_to(0)
    machine.start()
    address = machine.address("web")
    eventually(lambda: fetch(address, port))
    with Load(address, port, "/sleep/0.02") as load:
        for version in range(1, 21):
            roll_to(version)
            eventually(lambda version=version: load.answers[-1].endswith(f" {version}") and has_rolled_to(version))
    assert load.failures == []
    assert {answer.split()[1] for answer in load.answers} >= set(map(str, range(1, 21)))


def test_a_slow_request_ends_before_its_pod_is_signalled(machine: Machine) -> None:
    port = free_port()
    machine.declare(pod("web", server(port)), service("web", port))
    machine.start()
    address = machine.address("web")
    eventually(lambda: fetch(address, port))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(fetch, address, port, "/sleep/4")
        eventually(lambda: "sleeping" in machine.setpoint("logs", "web"))
        machine.stop()
        assert answer.result() == "web"


def test_only_ready_pods_get_traffic_over_tcp_udp_and_a_node_port(machine: Machine) -> None:
    port, front = free_port(), free_port()
    probe = {
        "exec": {"command": ["sh", "-c", "test ! -e $HOSTNAME"]},
        "periodSeconds": 1,
        "failureThreshold": 1,
        "timeoutSeconds": 30,
    }
    others = {"selector": {"app": "web"}}
    machine.declare(
        workload("web", server(port, readinessProbe=probe), 2),
        service("web", front, port, type="NodePort"),
        service("echo", front, port, "UDP", **others),
        service("sticky", front, port, sessionAffinity="ClientIP", **others),
    )
    machine.start()
    names = [it["metadata"]["name"] for it in machine.ready("web", 2)]

    def answers(address: str, number: int = front) -> set[str]:
        return {fetch(address, number) for _ in range(6)}

    node_port = machine.get("service", "web")["spec"]["ports"][0]["nodePort"]
    eventually(lambda: answers("127.0.0.1", node_port) == set(names))
    assert len(answers(machine.address("sticky"))) == 1
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        client.connect((machine.address("echo"), front))
        client.send(b"hello")
        assert client.recv(100) == b"HELLO"
    machine.write(names[0], "")
    eventually(lambda: answers(machine.address("web")) == {names[1]})
    machine.write(names[1], "")

    def is_refused(address: str = machine.address("web")) -> bool:
        with socket.socket() as client:
            return client.connect_ex((address, front)) == errno.ECONNREFUSED

    eventually(is_refused)


def test_pods_find_services_by_variable_and_by_name_whatever_the_order(machine: Machine) -> None:
    port = free_port()
    machine.declare(
        pod("client", sh("exec sleep 999"), hostAliases=[{"ip": "127.0.0.9", "hostnames": ["alias"]}]), file="a"
    )
    machine.declare(workload("web", server(port)), service("web", port), file="z")
    machine.start()
    machine.ready("client")
    address = machine.address("web")
    assert machine.shell("client", "echo $WEB_SERVICE_HOST $WEB_PORT") == f"{address} tcp://{address}:{port}"

    def look_up(name: str, asker: str = "client") -> str:
        return machine.shell(asker, f"getent -s files hosts {name}").split()[0]

    for name in ("web", "web.default", "web.default.svc", "web.default.svc.cluster.local"):
        assert look_up(name) == address
    assert look_up("alias") == "127.0.0.9"
    machine.declare(
        workload("db", server(port), 2, "StatefulSet", serviceName="db"),
        service("db", port, clusterIP="None"),
        file="db",
    )
    second = machine.ready("db", 2)[1]["status"]["podIP"]
    for asker in ("client", "db-0", machine.ready("web")[0]["metadata"]["name"]):
        eventually(lambda asker=asker: look_up("db-1.db", asker) == second)


def test_replicas_that_bind_every_address_get_assigned_ports(machine: Machine) -> None:
    spec = {"command": [*SERVER, "0.0.0.0"], "port": 80, "replicas": 2, "health": "/"}
    machine.declare(named("App", "web", "setpoint.local/v1", spec=spec))
    machine.start()
    names = {it["metadata"]["name"] for it in machine.ready("web", 2)}

    def answers() -> set[str]:
        address, port = machine.get("app", "web")["status"]["url"].removeprefix("http://").split(":")
        return {fetch(address, int(port)) for _ in range(4)}

    eventually(lambda: answers() == names)


def test_an_autoscaler_adds_replicas_under_cpu_load_and_removes_them_after(machine: Machine) -> None:
    port = free_port()
    target = {"type": "AverageValue", "averageValue": "30m"}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 3,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    }
    machine.declare(workload("web", server(port)), service("web", port))
    machine.start()
    address = machine.address("web")
    eventually(lambda: fetch(address, port))
    with Load(address, port, "/burn/0.05") as load:
        eventually(lambda: len(load.answers) > 10)
        machine.declare(named("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=spec), file="scaler")
        eventually(lambda: len(machine.pods("web")) == 3)
    eventually(lambda: len(machine.pods("web")) == 1, seconds=90)


def test_the_example_stack_works_and_keeps_its_data(machine: Machine) -> None:
    shutil.copytree(
        Path(__file__).parents[2] / "examples/stack",
        machine.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".setpoint"),
    )
    machine.start()
    address = machine.address("web")

    def counts() -> dict[str, int]:
        return json.loads(fetch(address, 8080))

    machine.ready("web", 2)
    eventually(lambda: fetch(address, 8080, "/tea", "POST"))
    machine.kubectl("create", "job", "now", "--from=cronjob/report")
    eventually(lambda: counts()["shipped"] == 1 and counts()["reports"] >= 1)

    first = machine.get("pod", "redis-0")["metadata"]["uid"]
    machine.kubectl("delete", "pod", "redis-0", "--wait=false")
    eventually(lambda: machine.ready("redis")[0]["metadata"]["uid"] != first)
    machine.stop()
    machine.start()
    assert eventually(counts) | {"reports": 0} == {"migrations": 1, "shipped": 1, "reports": 0}


def test_a_rollout_to_a_command_that_fails_at_once_keeps_the_old_pods(machine: Machine) -> None:
    strategy = {"rollingUpdate": {"maxUnavailable": 0}}
    machine.declare(workload("web", sh("exec sleep 999"), 3, strategy=strategy))
    machine.start()
    old = {it["metadata"]["name"] for it in machine.ready("web", 3)}
    machine.declare(workload("web", sh("exit 3"), 3, strategy=strategy))
    (new,) = eventually(lambda: {it["metadata"]["name"] for it in machine.pods("web")} - old)
    eventually(lambda: machine.container(new)["restartCount"] >= 2)
    assert {it["metadata"]["name"] for it in machine.pods("web") if is_ready(it)} == old


def test_only_node_ports_and_load_balancers_are_open_beyond_loopback(machine: Machine) -> None:
    port, front = free_port(), free_port()
    machine.declare(pod("web", server(port)), service("web", port))
    machine.start()
    eventually(lambda: fetch(machine.address("web"), port))

    def outer_ports() -> set[int]:
        assert machine.process
        rows = subprocess.check_output(["ss", "-Hlnptu"], text=True).splitlines()
        addresses = [row.split()[4] for row in rows if f"pid={machine.process.pid}," in row]
        assert addresses
        return {int(address.rsplit(":")[-1]) for address in addresses if not address.startswith("127.")}

    assert outer_ports() == set()
    machine.declare(service("outer", front, port, type="LoadBalancer", selector={"app": "web"}), file="outer")
    address = eventually(lambda: machine.get("service", "outer")["status"]["loadBalancer"]["ingress"][0]["ip"])
    node_port = machine.get("service", "outer")["spec"]["ports"][0]["nodePort"]
    eventually(lambda: outer_ports() == {front, node_port})
    assert address == OUTER_ADDRESS and fetch(address, front) == "web"


def test_an_app_takes_its_variables_from_a_file_and_rolls_when_that_changes(machine: Machine) -> None:
    secret = named("Secret", "settings")
    secret["metadata"]["annotations"] = {"setpoint.local/from-env-file": "../.env"}
    spec = {"command": SERVER, "port": free_port(), "envFrom": [{"secretRef": {"name": "settings"}}]}
    machine.write(".env", "VERSION=one\n")
    machine.declare(secret, named("App", "web", "setpoint.local/v1", spec=spec))
    machine.start()
    url = eventually(lambda: machine.setpoint("get", "apps").split("http://")[1].split()[0])
    address, port = url.split(":")
    eventually(lambda: fetch(address, int(port)).endswith(" one"))
    machine.write(".env", "VERSION=two\n")
    eventually(lambda: fetch(address, int(port)).endswith(" two"))
