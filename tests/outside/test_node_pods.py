"""Whole Pods as host processes: containers, probes, hooks, variables, volumes, logs and limits."""

import base64
import os
import shutil
import signal
import subprocess
import sys

from conftest import eventually, program
from machine import NOBODY, Machine, fetch, free_port, is_ready, named, pod, server, sh

FOREVER = "while :; do sleep 1; done"


def test_containers_start_in_order_and_sidecars_stop_last(machine: Machine) -> None:
    def sidecar(name: str) -> dict:
        script = f"trap 'echo stop {name} >>order; exit' TERM; echo {name} >>order; sleep 999 & wait"
        probe = {"exec": {"command": ["grep", "-qx", name, "order"]}, "periodSeconds": 1, "failureThreshold": 60}
        return sh(script, name, restartPolicy="Always", startupProbe=probe)

    first = [sh("echo init >>order", "init"), sidecar("one"), sidecar("two")]
    machine.declare(pod("p", sh("echo main >>order"), initContainers=first, restartPolicy="Never"))
    machine.start()
    assert machine.finished("p")["phase"] == "Succeeded"
    assert machine.lines("order") == ["init", "one", "two", "main", "stop two", "stop one"]


def test_probes_and_hooks_go_by_the_kubelets_rules(machine: Machine) -> None:
    port = free_port()

    def probed(path: str) -> dict:
        return server(port, readinessProbe={"httpGet": {"path": path, "port": port}, "periodSeconds": 1})

    sidecar = server(port, name="server", restartPolicy="Always", startupProbe={"tcpSocket": {"port": port}})
    refused_hook = {"postStart": {"httpGet": {"path": "/unless/down", "port": port}}}
    slow_hook = {"postStart": {"exec": {"command": ["sh", "-c", "sleep 2; test $$ -gt 1 && echo hook >>order"]}}}
    dollars = {"exec": {"command": ["sh", "-c", 'test "$$(echo a)" = a']}}
    machine.write("down", "")
    machine.declare(
        pod("redirected", probed("/to/unless/down")),
        pod("elsewhere", probed("/to/http://elsewhere.test/")),
        pod("hooked", sh(FOREVER, lifecycle=refused_hook), initContainers=[sidecar]),
        pod("ordered", sh(FOREVER, lifecycle=slow_hook), sh(f"echo second >>order; {FOREVER}", "second")),
        pod("dollars", sh(FOREVER, readinessProbe=dollars)),
    )
    machine.start()
    for name in ("elsewhere", "hooked", "ordered", "dollars"):
        assert machine.ready(name)[0]["status"]["containerStatuses"][0]["restartCount"] == 0
    assert machine.lines("order") == ["hook", "second"]
    eventually(lambda: "statuscode: 503" in machine.event("Unhealthy", "redirected"))
    (machine.root / "down").unlink()
    machine.ready("redirected")


def test_failures_are_named_in_the_status(machine: Machine) -> None:
    later = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "later", "key": "a"}}}
    machine.declare(
        pod("command", {"name": "main", "command": ["no-such-program"]}, restartPolicy="Never"),
        pod("config", sh("echo $A", env=[later]), restartPolicy="Never"),
        pod("volume", sh("true"), volumes=[{"name": "v", "secret": {"secretName": "absent"}}]),
        pod("init", sh("touch ran"), initContainers=[sh("exit 3", "init")], restartPolicy="Never"),
        pod("message", sh("printf sorry >$TERMINATION_LOG; exit 4"), restartPolicy="Never"),
        pod("log", sh("echo oops; exit 5", terminationMessagePolicy="FallbackToLogsOnError"), restartPolicy="Never"),
        pod("late", sh(FOREVER), activeDeadlineSeconds=1),
        pod("crash", sh("echo run $(echo x >>runs; wc -l <runs); exit 6")),
    )
    machine.start()

    def end(name: str) -> tuple:
        ended = machine.finished(name)["containerStatuses"][0]["state"]["terminated"]
        return ended["exitCode"], ended["reason"], ended["message"]

    assert end("command") == (128, "StartError", 'exec: "no-such-program": executable file not found in $PATH')
    assert end("message") == (4, "Error", "sorry")
    assert end("log") == (5, "Error", "oops\n")
    assert machine.finished("init")["phase"] == "Failed" and not (machine.root / "ran").exists()
    assert machine.finished("late")["reason"] == "DeadlineExceeded"
    eventually(lambda: 'secret "absent" not found' in machine.waiting("volume", "ContainerCreating"))
    assert machine.waiting("config", "CreateContainerConfigError") == 'configmap "later" not found'
    machine.declare(named("ConfigMap", "later", data={"a": "here"}), file="later")
    machine.finished("config")
    assert machine.setpoint("logs", "config") == "here\n"

    machine.waiting("crash", "CrashLoopBackOff")
    assert machine.container("crash")["lastState"]["terminated"]["exitCode"] == 6
    eventually(lambda: machine.kubectl("logs", "crash", "--previous") == f"run {len(machine.lines('runs'))}\n")


def test_a_process_gets_its_variables_and_no_others(machine: Machine) -> None:
    env = [
        {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "MILLIS", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}}},
        {"name": "BOTH", "value": "$(NAME)-$(S_KEY) $$(NAME) $(UNKNOWN)"},
    ]
    container = {
        "name": "main",
        "command": ["env"],
        "args": ["ARG=$(PORT)"],
        "env": env,
        "ports": [{"containerPort": 81}],
    }
    container |= {"envFrom": [{"prefix": "S_", "secretRef": {"name": "s"}}], "resources": {"requests": {"cpu": "0.1"}}}
    machine.declare(
        named("Secret", "s", stringData={"KEY": "k"}),
        pod("p", container, restartPolicy="Never"),
        pod("folder", sh("pwd", workingDir="home"), restartPolicy="Never"),
    )
    machine.env["OF_THE_DAEMON"] = "private"
    machine.start()
    address = machine.finished("p")["podIP"]
    seen = dict(line.split("=", 1) for line in machine.setpoint("logs", "p").splitlines())
    expected = {"BOTH": "p-k $(NAME) $(UNKNOWN)", "MILLIS": "100", "ARG": "81", "IP": address, "HOST": address}
    assert {name: seen[name] for name in expected} == expected
    assert "OF_THE_DAEMON" not in seen and "KUBECONFIG" not in seen
    machine.finished("folder")
    assert machine.setpoint("logs", "folder") == f"{machine.root}/home\n"


def test_probes_decide_readiness_and_restarts_and_hooks_run(machine: Machine) -> None:
    port = free_port()
    quick = {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 30}
    hooks = {
        when: {"exec": {"command": ["sh", "-c", f"echo {when} >>hooks; rm -f dead"]}}
        for when in ("postStart", "preStop")
    }
    container = server(
        port,
        startupProbe=quick | {"tcpSocket": {"port": port}, "failureThreshold": 60},
        readinessProbe=quick | {"httpGet": {"path": "/unless/busy", "port": port}},
        livenessProbe=quick | {"exec": {"command": ["test", "!", "-e", "dead"]}},
        lifecycle=hooks,
    )
    machine.declare(pod("p", container))
    machine.start()
    machine.ready("p")
    machine.write("busy", "")
    eventually(lambda: not is_ready(machine.get("pod", "p")))
    assert "Readiness probe failed: HTTP probe failed with statuscode: 503" in machine.event("Unhealthy")
    assert machine.container("p")["restartCount"] == 0
    machine.write("dead", "")
    eventually(lambda: machine.lines("hooks") == ["postStart", "preStop", "postStart"])
    assert machine.container("p")["restartCount"] == 1


def test_grpc_and_https_probes(machine: Machine) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import grpc
    from grpc_health.v1 import health, health_pb2_grpc

    port, checker, secure = free_port(), health.HealthServicer(), free_port()
    checker.set("shop", "NOT_SERVING")
    subject = ["-subj", "/CN=test", "-keyout", "home/key", "-out", "home/cert"]
    make = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *subject]
    subprocess.run(make, cwd=machine.root, check=True, capture_output=True, user=machine.uid)
    https = {"httpGet": {"scheme": "HTTPS", "port": secure}, "periodSeconds": 1}
    machine.declare(
        pod("grpc", sh(FOREVER, readinessProbe={"grpc": {"port": port, "service": "shop"}, "periodSeconds": 1})),
        pod(
            "https",
            sh(f"openssl s_server -www -key home/key -cert home/cert -accept $HOST:{secure}", readinessProbe=https),
        ),
    )
    machine.start()
    machine.ready("https")
    # The test listens in the Pod's place, at its address.
    listener = grpc.server(ThreadPoolExecutor(1))
    health_pb2_grpc.add_HealthServicer_to_server(checker, listener)
    listener.add_insecure_port(f"{eventually(lambda: machine.get('pod', 'grpc')['status']['podIP'])}:{port}")
    listener.start()
    try:
        eventually(lambda: "NOT_SERVING" in machine.event("Unhealthy", "grpc"))
        checker.set("shop", "SERVING")
        machine.ready("grpc")
    finally:
        listener.stop(0)


def test_volumes_are_found_through_variables_and_follow_their_sources(machine: Machine) -> None:
    about = {"downwardAPI": {"items": [{"path": "pod/labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}}
    volumes = [
        {"name": "scratch-space", "emptyDir": {}},
        {"name": "config", "configMap": {"name": "c"}},
        {"name": "both", "projected": {"defaultMode": 0o400, "sources": [{"secret": {"name": "s"}}, about]}},
        {"name": "home", "hostPath": {"path": str(machine.root / "home"), "type": "Directory"}},
    ]
    mounts = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    mounts[3]["subPathExpr"] = "$(HOSTNAME)"
    writer = sh("echo shared >$VOLUME_SCRATCH_SPACE/file", "init", volumeMounts=mounts[:1])
    reader = sh(FOREVER, volumeMounts=mounts, workingDir="/scratch-space")
    machine.declare(
        named("Secret", "s", stringData={"key": "hush"}), pod("p", reader, initContainers=[writer], volumes=volumes)
    )
    machine.declare(
        named("ConfigMap", "c", data={"a": "1"}, binaryData={"b": base64.b64encode(b"2").decode()}), file="c"
    )
    machine.start()
    machine.ready("p")
    assert (
        machine.shell("p", "cat file $VOLUME_CONFIG/* $VOLUME_BOTH/key $VOLUME_BOTH/pod/labels")
        == 'shared\n12hushapp="p"'
    )
    assert machine.shell("p", "stat -Lc %a $VOLUME_BOTH/key; echo $VOLUME_HOME") == f"400\n{machine.root}/home/p"
    machine.declare(named("ConfigMap", "c", data={"c": "3"}), file="c")
    eventually(lambda: machine.shell("p", "cat $VOLUME_CONFIG/*") == "3")


def test_a_process_runs_as_another_user_only_under_root(machine: Machine) -> None:
    script = "id -u; id -G; cat $VOLUME_C/a; echo bye >$TERMINATION_LOG"
    spec = {"restartPolicy": "Never", "volumes": [{"name": "c", "configMap": {"name": "c"}}]}
    container = sh(script, volumeMounts=[{"name": "c", "mountPath": "/c"}])
    machine.declare(
        named("ConfigMap", "c", data={"a": "read"}),
        pod("other", container, securityContext={"runAsUser": 1234, "runAsGroup": 7, "fsGroup": 8}, **spec),
        pod("careful", sh("id -u"), securityContext={"runAsNonRoot": True}, **spec),
    )
    machine.start()
    if machine.uid == 0:
        assert machine.finished("other")["containerStatuses"][0]["state"]["terminated"]["message"] == "bye\n"
        assert machine.setpoint("logs", "other").split() == ["1234", "7", "8", "read"]
        assert "runAsNonRoot" in machine.waiting("careful", "CreateContainerConfigError")
    else:
        assert "only root" in machine.waiting("other", "CreateContainerConfigError")
        machine.finished("careful")
        assert machine.setpoint("logs", "careful") == f"{NOBODY}\n"


def test_kubectl_reaches_logs_processes_files_and_ports(machine: Machine) -> None:
    port, local = free_port(), free_port()
    machine.declare(
        pod("web", server(port, "127.0.0.1")),
        pod("talk", sh("seq 3; until [ -e go ]; do sleep 0.1; done; echo 4"), restartPolicy="Never"),
    )
    machine.start()
    machine.ready("web")
    eventually(lambda: machine.kubectl("logs", "talk", "--tail=2") == "2\n3\n")
    follower = machine.spawn("followed", "kubectl", "logs", "talk", "--follow")
    eventually(lambda: machine.lines("followed") == ["1", "2", "3"])
    machine.write("go", "")
    assert follower.wait(60) == 0 and machine.lines("followed") == ["1", "2", "3", "4"]

    done = machine.attempt("kubectl", "exec", "-i", "web", "--", "sh", "-c", "cat; echo $PORT >&2; exit 7", stdin="in")
    assert (done.returncode, done.stdout, done.stderr.splitlines()[0]) == (7, "in", str(port))
    in_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    command = [
        sys.executable,
        "-c",
        in_terminal,
        program("kubectl"),
        "exec",
        "-it",
        "web",
        "--",
        "sh",
        "-c",
        "tty </dev/tty; tty",
    ]
    reading, writing = os.pipe()
    assert (
        b"/dev/pts/"
        in subprocess.run(command, env=machine.env, stdin=reading, capture_output=True, timeout=60, check=True).stdout
    )
    os.close(reading), os.close(writing)

    machine.write("big", "x" * 300_000)
    machine.kubectl("cp", "--no-preserve", "big", "web:home/there")
    machine.kubectl("cp", "web:home/there", "back")
    assert machine.log("back") == "x" * 300_000
    machine.spawn("forward", "kubectl", "port-forward", "--address=127.0.0.1", "web", f"{local}:{port}")
    assert eventually(lambda: fetch("127.0.0.1", local)) == "web"


def test_limits_are_watched_or_declared_unenforced_and_use_is_reported(machine: Machine) -> None:
    def holder(mebibytes: int, **limits: str) -> dict:
        command = ["python3", "-S", "-c", f"import time; held = b'x' * ({mebibytes} << 20); time.sleep(999)"]
        return {"name": "main", "command": command, "resources": {"limits": limits, "requests": {"cpu": "1m"}}}

    machine.declare(pod("hog", holder(80, memory="40Mi"), restartPolicy="Never"), pod("calm", holder(30, cpu="1")))
    machine.start()
    ended = machine.finished("hog")["containerStatuses"][0]["state"]["terminated"]
    assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)
    assert "cpu limit of container main is not enforced" in machine.event("NotEnforced", "calm")
    eventually(
        lambda: 30 <= int(machine.kubectl("top", "pod", "calm", "--no-headers").split()[2].removesuffix("Mi")) < 45
    )
    assert "calm" in machine.setpoint("top", "pods")
    node = machine.get("nodes")["items"][0]
    assert node["status"]["allocatable"]["pods"] in ("1k", "1000")
    assert node["status"]["capacity"]["cpu"] == str(len(os.sched_getaffinity(0)))
    assert node["metadata"]["name"] in machine.kubectl("top", "node")


def test_only_an_account_with_access_gets_a_kubeconfig(machine: Machine) -> None:
    account = named("ServiceAccount", "reader")
    account["metadata"]["annotations"] = {"setpoint.local/api-access": "read"}
    machine.declare(account, pod("p", sh(FOREVER), serviceAccountName="reader"))
    machine.start()
    machine.ready("p")
    machine.env["KUBECONFIG"] = machine.shell("p", "echo $KUBECONFIG")
    assert machine.kubectl("get", "pods", "-o", "name") == "pod/p\n"
    assert "orbidden" in machine.attempt("kubectl", "delete", "pod", "p").stderr


def test_a_second_interrupt_ends_the_grace_periods(machine: Machine) -> None:
    machine.declare(pod("p", sh("trap '' TERM; touch deaf; exec sleep 999"), terminationGracePeriodSeconds=900))
    machine.start()
    eventually((machine.root / "deaf").exists)
    assert machine.process
    machine.process.send_signal(signal.SIGINT)
    eventually(lambda: "interrupt again" in machine.log())
    assert machine.stop(signal.SIGINT) == 0 and machine.processes() == {}


def test_pods_end_with_their_state_folder(machine: Machine) -> None:
    machine.declare(pod("p", sh("exec sleep 999")))
    machine.start("--keep-pods")
    machine.ready("p")
    machine.stop()
    assert "sleep 999" in machine.processes().values()
    shutil.rmtree(machine.state)
    eventually(lambda: machine.processes() == {})
