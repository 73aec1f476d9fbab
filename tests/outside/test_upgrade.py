"""The first release, built from the history as $FIRST_RELEASE_BIN, hands a running project over to today's code."""

import os
import shutil
import signal

import pytest
from conftest import eventually
from machine import Machine, fetch, free_port, named, pod, server, service, sh, template, workload

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
KINDS = "pods,replicasets,controllerrevisions,endpointslices,persistentvolumes,configmaps,greetings"
# `each` has since become the name of a function of the host's.
GREETING = """
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Greeting" };

fn each(kind, work) { list(kind).map(work) }

fn reconcile(greeting) {
    let nodes = gather("Node", "metadata.name", #{}).len() + each("Node", |node| 1).len();
    let data = #{ text: `${greeting.spec.word} from ${nodes / 2}` };
    ensure(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: greeting.metadata.name }, data: data });
}

fn finalize(greeting) { true }
"""


def objects(port: int, word: str) -> list[dict]:
    agent = workload("agent", sh("exec sleep 999"), kind="DaemonSet")
    del agent["spec"]["replicas"]
    room = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    database = workload(
        "db",
        sh("echo start >>$VOLUME_DATA/starts; exec sleep 999", volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        kind="StatefulSet",
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": room}],
    )
    task = template("task", sh(f"echo run >>runs; {UNTIL_GO}"), restartPolicy="Never")
    return [
        workload("web", server(port, env=[{"name": "WORD", "value": word}]), 2),
        service("web", port),
        agent,
        database,
        named("App", "clock", "setpoint.local/v1", spec={"command": "exec sleep 999"}),
        named("Job", "task", "batch/v1", spec={"template": task}),
        pod("talker", sh(f"echo before; {UNTIL_GO}; echo between; touch talked; (setsid sleep 999 &); exec sleep 999")),
        pod("quitter", sh(f"{UNTIL_GO}; exit 42"), restartPolicy="Never"),
        named("Greeting", "ada", "example.com/v1", spec={"word": word}),
    ]


def uids(machine: Machine) -> dict[str, str]:
    return {it["metadata"]["uid"]: f"{it['kind']}/{it['metadata']['name']}" for it in machine.get(KINDS)["items"]}


def programs(machine: Machine) -> set[int]:
    return {pid for pid, command in machine.processes().items() if command.startswith(("sleep 999", "python3"))}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_state_scripts_and_running_pods_of_the_first_release_are_taken_over(machine: Machine, how: int) -> None:
    port, today = free_port(), machine.binary
    machine.binary = shutil.copy(os.environ["FIRST_RELEASE_BIN"], machine.root.parent / "first-release")
    machine.write("controllers/greeting.rhai", GREETING)
    assert machine.spawn("eject.log", "setpoint", "controllers", "eject", "replicaset").wait() == 0
    machine.declare(*objects(port, "hello"))
    machine.start("--keep-pods")
    for app, count in {"web": 2, "agent": 1, "db": 1, "clock": 1, "task": 1, "talker": 1, "quitter": 1}.items():
        machine.ready(app, count)
    eventually(lambda: fetch(machine.address("web"), port) and machine.get("configmap", "ada"))
    before = uids(machine)
    machine.stop(how)

    machine.write("go", "")
    running = eventually(lambda: len(found := programs(machine)) == 7 and found)
    machine.binary = today
    machine.start()
    assert machine.finished("quitter")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 42
    eventually(lambda: machine.get("job", "task")["status"]["succeeded"] == 1)
    eventually(lambda: fetch(machine.address("web"), port))
    assert machine.setpoint("logs", "talker").split() == ["before", "between"]
    assert machine.shell("db-0", "cat $VOLUME_DATA/starts") == "start" and machine.lines("runs") == ["run"]
    assert (uids(machine), programs(machine)) == (before, running)

    # The old copy of a built-in rolls out Pods that old shims hold, and the user's script follows its object.
    old_pods = {it["metadata"]["uid"] for it in machine.ready("web", 2)}
    machine.declare(*objects(port, "goodbye"))
    eventually(lambda: old_pods.isdisjoint(it["metadata"]["uid"] for it in machine.ready("web", 2)))
    eventually(lambda: machine.get("configmap", "ada")["data"]["text"] == "goodbye from 1")
    assert len(programs(machine) & running) == 5
    assert machine.stop() == 0
    eventually(lambda: machine.processes() == {})
