"""Images, run by a real Podman."""

import base64
import json
import signal
import socket
import subprocess
from collections.abc import Iterator

import pytest
from conftest import eventually
from door import Door, app
from machine import Load, Object, fetch, free_port, named, pod, server, service, sh, workload
from podman import BUSYBOX, NGINX, Podman, podman_of

as_root_only = pytest.mark.parametrize("podman", ["root"], indirect=True)
IDLE = "trap exit TERM; sleep 999 & wait"


@pytest.fixture(params=["root", "user"])
def podman(request: pytest.FixtureRequest) -> Iterator[Podman]:
    with podman_of(request.param) as made:
        yield made


def boxed(script: str, name: str = "main", **fields: object) -> Object:
    return sh(script, name, **{"image": BUSYBOX, **fields})


def nginx(**fields: object) -> Object:
    probe = {"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1, "timeoutSeconds": 20}
    return {"name": "main", "image": NGINX, "ports": [{"containerPort": 80}], "readinessProbe": probe, **fields}


def test_nginx_behind_a_service_rolls_under_load_with_no_failed_request(podman: Podman) -> None:
    machine, port = podman.machine, free_port()
    podman.make_nginx()

    def roll_to(version: str) -> set[str]:
        env = [{"name": "VERSION", "value": version}]
        machine.declare(workload("web", nginx(env=env), 2), service("web", port, 80))
        eventually(lambda: all(it["spec"]["containers"][0]["env"] == env for it in machine.pods("web")), 120)
        return {it["metadata"]["name"] for it in machine.ready("web", 2)}

    machine.start()
    names = roll_to("1")
    address = machine.address("web")
    eventually(lambda: {fetch(address, port, "/name") for _ in range(4)} == names)
    with Load(address, port, "/name") as load:
        for version in "23":
            names |= roll_to(version)
        eventually(lambda: set(load.answers) == names)
    assert (load.failures, len(names)) == ([], 6)


@as_root_only
def test_containers_and_host_processes_call_each_other_by_name(podman: Podman) -> None:
    machine, port = podman.machine, free_port()
    podman.make_nginx()
    machine.declare(
        pod("process", server(port)),
        service("process", 80, port),
        workload("boxes", nginx(ports=[]), 2, "StatefulSet", serviceName="boxes"),
        service("boxes", 80, clusterIP="None"),
        service("front", 80, selector={"app": "boxes"}),
    )
    machine.start()
    machine.ready("boxes", 2)
    machine.ready("process")
    for name in ("process", "process.default.svc.cluster.local", "$PROCESS_SERVICE_HOST"):
        eventually(lambda name=name: machine.shell("boxes-0", f"wget -qO- http://{name}/") == "process")
    eventually(lambda: machine.shell("boxes-0", "wget -qO- http://boxes-1.boxes/name") == "boxes-1")
    assert machine.shell("boxes-0", "wget -qO- http://front/") == "Welcome"
    ask = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"
    for url, answer in (("http://front/", "Welcome"), ("http://boxes-1.boxes/name", "boxes-1")):
        assert machine.shell("process", f"python3 -c '{ask}' {url}") == answer


def test_a_stateful_sets_data_survives_its_pod_and_the_daemon(podman: Podman) -> None:
    machine = podman.machine
    podman.make_busybox()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    container = boxed(f"echo start >>/data/starts; {IDLE}", volumeMounts=[{"name": "data", "mountPath": "/data"}])
    machine.declare(workload("db", container, 1, "StatefulSet", serviceName="db", volumeClaimTemplates=claims))

    def has_started(times: int) -> None:
        eventually(lambda: machine.shell("db-0", "cat /data/starts").split() == ["start"] * times)

    machine.start()
    has_started(1)
    machine.setpoint("delete", "pod", "db-0")
    has_started(2)
    assert machine.stop() == 0 and podman.containers() == {}
    machine.start()
    has_started(3)


def test_a_private_image_is_pulled_with_a_secret_and_a_missing_or_slow_one_says_so(podman: Podman) -> None:
    machine, port, silent = podman.machine, free_port(), free_port()
    registry = f"127.0.0.1:{port}"
    insecure = (f'[[registry]]\nlocation = "127.0.0.1:{number}"\ninsecure = true\n' for number in (port, silent))
    podman.configure("CONTAINERS_REGISTRIES_CONF", "".join(insecure))
    logins = machine.write("logins", subprocess.check_output(["htpasswd", "-Bbn", "ana", "sesame"], text=True))
    settings = {
        "version": "0.1",
        "http": {"addr": registry},
        "storage": {"filesystem": {"rootdirectory": str(machine.root / "registry")}},
        "auth": {"htpasswd": {"realm": "test", "path": str(logins)}},
    }
    machine.spawn(
        "registry.log", "/usr/bin/docker-registry", "serve", str(machine.write("registry.yml", json.dumps(settings)))
    )
    podman.make_busybox()
    eventually(lambda: podman("push", "--creds=ana:sesame", BUSYBOX, f"{registry}/private:1") == "")
    podman("rmi", BUSYBOX)

    auths = {"auths": {registry: {"auth": base64.b64encode(b"ana:sesame").decode()}}}
    secret = named(
        "Secret", "login", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": json.dumps(auths)}
    )
    login = {"imagePullSecrets": [{"name": "login"}], "restartPolicy": "Never"}

    def image(name: str, **fields: str) -> Object:
        return {"name": "main", "image": name, **fields}

    with socket.create_server(("127.0.0.1", silent)):
        machine.declare(
            secret,
            pod("slow", image(f"127.0.0.1:{silent}/slow:1")),
            pod("private", image(f"{registry}/private:1"), **login),
            pod("stranger", image(f"{registry}/private:1", imagePullPolicy="Always")),
            pod("missing", image(f"{registry}/missing:1"), **login),
            pod("never", image(f"{registry}/other:1", imagePullPolicy="Never")),
        )
        machine.start()
        eventually(lambda: "Pulling image" in machine.waiting("slow", "ContainerCreating"))
        assert machine.finished("private")["phase"] == "Succeeded"
        assert machine.setpoint("logs", "private") == "entry usual\n"
        assert "authentication required" in machine.waiting("stranger", "ImagePullBackOff")
        assert "manifest unknown" in machine.waiting("missing", "ImagePullBackOff")
        assert "ErrImagePull" in machine.log()
        assert "pull policy of Never" in machine.waiting("never", "ErrImageNeverPull")
        machine.stop()
    assert not list(machine.state.glob("pods/*/logins-*"))


def test_a_killed_daemon_adopts_its_containers_and_touches_no_others(podman: Podman) -> None:
    machine, port, local = podman.machine, free_port(), free_port()
    podman.make_nginx()
    podman("run", "--detach", "--name=setpoint-stranger", "--network=none", NGINX, "sleep", "999")
    home = {"volumes": [{"name": "home", "hostPath": {"path": "home"}}], "restartPolicy": "Never"}
    script = "echo before; until [ -e /home/go ]; do sleep 0.1; done; seq 100; exit 42"
    quitter = boxed(script, image=NGINX, volumeMounts=[{"name": "home", "mountPath": "/home"}])
    machine.declare(pod("web", nginx()), service("web", port, 80), pod("quitter", quitter, **home))
    machine.start()
    before = machine.ready("web")[0]["status"]["containerStatuses"]
    machine.ready("quitter")
    machine.stop(signal.SIGKILL)
    machine.write("home/go", "")
    eventually(lambda: "exited" in podman.containers().values())

    machine.start()
    assert machine.finished("quitter")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 42
    assert machine.setpoint("logs", "quitter").split() == ["before", *map(str, range(1, 101))]
    assert eventually(lambda: fetch(machine.address("web"), port)) == "Welcome"
    assert machine.get("pod", "web")["status"]["containerStatuses"] == before
    done = machine.attempt("kubectl", "exec", "-i", "web", "--", "sh", "-c", "cat; hostname; exit 7", stdin="in ")
    assert (done.returncode, done.stdout) == (7, "in web\n")
    machine.spawn("forward", "kubectl", "port-forward", "--address=127.0.0.1", "web", f"{local}:80")
    assert eventually(lambda: fetch("127.0.0.1", local)) == "Welcome"
    (usage,) = eventually(lambda: machine.get("podmetrics", "web")["containers"])
    assert usage["usage"]["memory"] != "0"

    machine.stop(signal.SIGKILL)
    machine.spawn("down", "setpoint", "down").wait(60)
    assert podman.containers() == {"setpoint-stranger": "running"}
    podman("rm", "--force", "--time=0", "setpoint-stranger")


def test_a_pods_containers_share_a_network_and_real_mounts_and_stop_gracefully(podman: Podman) -> None:
    machine = podman.machine
    podman.make_busybox()
    volumes = [
        {"name": "shared", "emptyDir": {}},
        {"name": "config", "configMap": {"name": "c"}},
        {"name": "home", "hostPath": {"path": "home"}},
    ]
    shared = {"name": "shared", "mountPath": "/shared"}
    mounts = [
        shared | {"readOnly": True},
        {"name": "config", "mountPath": "/config"},
        {"name": "config", "mountPath": "/etc/one", "subPath": "a"},
        {"name": "home", "mountPath": "/out", "subPath": "deep/er"},
    ]
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >>/out/stop"]}}}
    env = [{"name": "LINES", "value": "one\ntwo"}, {"name": "ODD", "value": ' "$x" # '}]
    main = boxed(
        "trap 'echo TERM >>/out/stop; exit' TERM; sleep 999 & wait", volumeMounts=mounts, lifecycle=hook, env=env
    )
    probe = {"exec": {"command": ["wget", "-qO-", "localhost/page"]}, "periodSeconds": 1, "timeoutSeconds": 30}
    side = boxed(f"httpd -p 127.0.0.1:80 -h /shared; {IDLE}", "side", volumeMounts=[shared], readinessProbe=probe)
    init = boxed("echo hello >/shared/page", "init", volumeMounts=[shared])
    machine.declare(pod("p", main, side, initContainers=[init], volumes=volumes))
    machine.declare(named("ConfigMap", "c", data={"a": "1"}), file="c")
    machine.start()
    machine.ready("p")
    script = 'wget -qO- localhost/page; touch /shared/x 2>&1; cat /etc/one; echo "|$LINES|$ODD|"'
    assert machine.shell("p", script) == 'hello\ntouch: /shared/x: Read-only file system\n1|one\ntwo| "$x" # |'
    machine.declare(named("ConfigMap", "c", data={"a": "2"}), file="c")
    eventually(lambda: machine.shell("p", "cat /config/a") == "2")
    (machine.root / "manifests/all.yaml").unlink()
    eventually(lambda: not list((machine.state / "pods").iterdir()))
    assert (machine.lines("home/deep/er/stop"), podman.containers()) == (["hook", "TERM"], {})


def test_limits_and_security_contexts_are_honoured_or_keep_the_pod_from_starting(podman: Podman) -> None:
    machine, once = podman.machine, {"restartPolicy": "Never"}
    podman.make_busybox()
    tight = {
        "runAsUser": 1234,
        "runAsGroup": 7,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    script = "id -u; id -g; touch /tmp/x || echo no; awk '/CapBnd|NoNewPrivs/ {print $2}' /proc/self/status"
    script = f"exec 2>/dev/null; {script}; mkdir /v/own; touch /v/own/file; printf bye >/dev/termination-log"
    confined = boxed(script, securityContext=tight, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    hog = boxed("exec dd if=/dev/zero of=/dev/null bs=80M", resources={"limits": {"memory": "30Mi"}})
    machine.declare(
        pod("confined", confined, volumes=[{"name": "v", "emptyDir": {}}], **once),
        pod("hog", hog, **once),
        pod("typo", {"name": "main", "image": BUSYBOX, "command": ["no-such-program"], "stdinOnce": True}, **once),
        pod("careful", boxed("true", securityContext={"runAsNonRoot": True})),
        pod(
            "filtered",
            boxed("true", securityContext={"seccompProfile": {"type": "Localhost", "localhostProfile": "absent"}}),
        ),
    )
    machine.start()

    def end(name: str) -> Object:
        return machine.finished(name)["containerStatuses"][0]["state"]["terminated"]

    assert end("confined")["message"] == "bye"
    assert machine.setpoint("logs", "confined").split() == ["1234", "7", "no", "0" * 16, "1"]
    assert end("hog")["reason"] == "OOMKilled"
    assert end("typo")["reason"] == "StartError" and "no-such-program" in end("typo")["message"]
    assert "stdinOnce" in machine.event("NotEnforced", "typo")
    assert "runAsNonRoot" in machine.waiting("careful", "CreateContainerConfigError")
    assert "can't be honoured" in machine.waiting("filtered", "CreateContainerConfigError")
    machine.declare(named("ConfigMap", "other"))
    eventually(lambda: not list((machine.state / "pods").iterdir()))


def test_a_container_gets_what_a_kubelet_gives_it_and_podman_would_not(podman: Podman) -> None:
    machine, once = podman.machine, {"restartPolicy": "Never"}
    podman.make_busybox()
    podman("tag", BUSYBOX, "elsewhere.test/team/tool:1")
    slow_probe = {"exec": {"command": ["sleep", "500"]}, "periodSeconds": 2, "timeoutSeconds": 2}
    limit = "cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true"
    scripts = {
        "shm": boxed("touch /dev/shm/x && echo written", securityContext={"readOnlyRootFilesystem": True}),
        "new-folder": boxed("pwd", workingDir="/not/in-the-image", securityContext={"readOnlyRootFilesystem": True}),
        "old-folder": boxed("stat -c %a .; ls -A", workingDir="/tmp"),
        "short-name": boxed("echo found", image="busybox:1"),
    }
    machine.declare(
        *(pod(name, container, **once) for name, container in scripts.items()),
        pod("processes", boxed(limit), **once),
        pod("namesake", boxed("true", image="tool:1", imagePullPolicy="Never")),
        pod("probed", boxed(IDLE, readinessProbe=slow_probe)),
    )
    machine.start()
    said = [machine.finished(name) and machine.setpoint("logs", name).strip() for name in scripts]
    assert said == ["written", "/not/in-the-image", "1777", "found"], machine.log()
    assert machine.finished("processes")["phase"] == "Succeeded" and "2048" not in machine.setpoint("logs", "processes")
    machine.waiting("namesake", "ErrImageNeverPull")

    def timeouts() -> int:
        events = machine.get("events")["items"]
        return sum(it.get("count", 1) for it in events if it["reason"] == "Unhealthy")

    eventually(lambda: timeouts() >= 4)
    assert machine.shell("probed", "ps | grep -c '[s]leep 500' || true") in ("0", "1")


def test_the_way_out_outlives_the_daemon_and_ends_with_the_pod(podman: Podman) -> None:
    machine, port = podman.machine, free_port()
    podman.make_busybox()
    machine.declare(pod("process", server(port)), service("process", port), pod("box", boxed(IDLE)))
    machine.start()
    machine.ready("box")

    def uplinks() -> list[int]:
        return [pid for pid, command in machine.processes().items() if command.startswith("slirp4netns")]

    (before,) = uplinks()
    machine.stop(signal.SIGKILL)
    machine.start()
    eventually(lambda: machine.shell("box", f"wget -qO- http://process:{port}/") == "process")
    assert (uplinks(), machine.shell("box", "grep nameserver /etc/resolv.conf")) == ([before], "nameserver 10.0.2.3")
    machine.stop()
    eventually(lambda: not uplinks())


def test_the_chart_of_helm_create_installs_and_serves_its_page(podman: Podman) -> None:
    machine = podman.machine
    podman.make_nginx()
    machine.start()
    machine.run("helm", "create", "shop")
    machine.run("helm", "install", "shop", "./shop", "--wait")
    moved = machine.get("service", "shop")["metadata"]["annotations"].get("setpoint.local/ports", "80=80")
    assert eventually(lambda: fetch(machine.address("shop"), int(moved.split("=")[1]))) == "Welcome"
    machine.run("helm", "uninstall", "shop", "--wait")
    eventually(lambda: podman.containers() == {})


@as_root_only
def test_hazard_a_secret_in_a_command_that_podman_cannot_start_is_not_quoted(podman: Podman) -> None:
    machine = podman.machine
    podman.make_busybox()
    container = boxed("", command=["migrate $(URL)"], envFrom=[{"secretRef": {"name": "s"}}])
    machine.declare(named("Secret", "s", stringData={"URL": 'a"hunter2'}), pod("p", container, restartPolicy="Never"))
    machine.start()
    assert "migrate $(URL)" in machine.finished("p")["containerStatuses"][0]["state"]["terminated"]["message"]
    assert "hunter2" not in machine.log() + machine.setpoint("get", "events") + json.dumps(machine.get("pods"))


def test_an_imported_compose_file_runs_with_order_volumes_a_terminal_and_its_signal(podman: Podman) -> None:
    machine = podman.machine
    podman.make_busybox()
    machine.write(".env", "WORD=secret\n")
    machine.write("pages/index.html", "")
    reader = "trap 'echo INT >/kept/end; exit' INT; test -t 1 && cat /kept/word; read line; echo got $$line; " + IDLE
    services = {
        "seed": {"image": BUSYBOX, "entrypoint": ["sh", "-c", "ls /pages >/kept/word; echo ${WORD} >>/kept/word"]},
        "reader": {"image": BUSYBOX, "entrypoint": ["sh", "-c", reader], "tty": True, "stop_signal": "SIGINT"},
    }
    services["seed"]["volumes"] = ["./pages:/pages:ro", "kept:/kept"]
    services["reader"] |= {
        "volumes": ["kept:/kept"],
        "depends_on": {"seed": {"condition": "service_completed_successfully"}},
    }
    machine.write("compose.yaml", json.dumps({"services": services, "volumes": {"kept": None}}))
    machine.setpoint("import")
    machine.start()
    machine.setpoint("status", "--wait")
    eventually(lambda: "secret" in machine.setpoint("logs", "reader"))
    assert "index.html" in machine.setpoint("logs", "reader")
    machine.setpoint("attach", "reader", stdin="hello\n")
    eventually(lambda: "got hello" in machine.setpoint("logs", "reader"))
    machine.setpoint("stop", "reader")
    assert machine.setpoint("exec", "reader", "--", "cat", "/kept/end") == "INT\n"


@as_root_only
def test_a_commit_is_built_in_its_image_and_served_at_the_front_door(podman: Podman) -> None:
    machine, door = podman.machine, Door(podman.machine)
    podman.make_busybox()
    machine.write("code/version", "one")
    commit = "git init && git add . && git -c user.name=Test -c user.email=test@example.com commit -m one"
    subprocess.run(commit, shell=True, cwd=machine.root / "code", env=machine.env, check=True)
    source = {"git": "code", "build": "cp version index.html"}
    machine.declare(app("site", image=BUSYBOX, command="exec httpd -f -p $PORT", host="site.test", source=source))
    door.start()
    door.settle()
    assert door.ask("site.test").text == "one"
