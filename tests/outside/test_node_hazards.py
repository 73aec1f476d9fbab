"""What can go wrong with processes and ports, one test for each hazard."""

import os
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from conftest import eventually, program
from machine import Load, Machine, fetch, free_port, machine_of, named, pod, server, service, sh, template, workload

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


def sleepers(machine: Machine) -> list[int]:
    return sorted(pid for pid, command in machine.processes().items() if command == "sleep 999")


def job(name: str, script: str) -> dict:
    return named("Job", name, "batch/v1", spec={"template": template(name, sh(script), restartPolicy="Never")})


def test_hazard_stopping_a_pod_ends_every_descendant_and_leaves_no_zombie(machine: Machine) -> None:
    script = "sleep 999 & (setsid sleep 999 &); (trap '' TERM; setsid sleep 999 &); (true &); wait"
    machine.declare(pod("p", sh(script), terminationGracePeriodSeconds=1))
    machine.start()
    eventually(lambda: len(sleepers(machine)) == 3)
    machine.setpoint("exec", "p", "--", "sh", "-c", "setsid sleep 999 >/dev/null 2>&1 &")
    pids = eventually(lambda: len(found := sleepers(machine)) == 4 and found)
    (machine.root / "manifests/all.yaml").unlink()
    eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids))
    eventually(lambda: not machine.pods("p") and not list((machine.state / "pods").iterdir()))
    assert machine.stop(signal.SIGINT) == 0 and machine.processes() == {}


def test_hazard_a_killed_daemon_adopts_its_pods_with_every_log_line_and_exit_code(machine: Machine) -> None:
    port = free_port()
    machine.declare(
        workload("web", server(port), 2),
        service("web", port),
        pod("talker", sh(f"echo before; {UNTIL_GO}; seq 1000; touch talked; exec sleep 999")),
        pod("quitter", sh(f"{UNTIL_GO}; echo bye; exit 42"), restartPolicy="Never"),
    )
    machine.start()
    before = [it["status"]["containerStatuses"] for it in machine.ready("web", 2) + machine.ready("talker")]
    machine.ready("quitter")
    machine.stop(signal.SIGKILL)
    machine.write("go", "")
    pids = eventually(lambda: not any("exit 42" in it for it in machine.processes().values()) and sleepers(machine))

    for flags in (["--keep-pods"], []):
        machine.start(*flags)
        assert machine.finished("quitter")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 42
        assert machine.setpoint("logs", "quitter") == "bye\n"
        assert machine.setpoint("logs", "talker").split() == ["before", *map(str, range(1, 1001))]
        eventually(lambda: fetch(machine.address("web"), port))
        assert [it["status"]["containerStatuses"] for it in machine.pods("web") + machine.pods("talker")] == before
        assert sleepers(machine) == pids and machine.shell("talker", "echo $HOSTNAME") == "talker"
        machine.stop()
    eventually(lambda: machine.processes() == {})


def reboot(machine: Machine) -> None:
    """Kills everything without a chance to leave a word: shims first, since they outlive their commands."""
    machine.stop(signal.SIGKILL)
    for pid, _ in sorted(machine.processes().items(), key=lambda process: process[1] != "pod-keeper"):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: machine.processes() == {})


def test_hazard_a_stored_pid_that_belongs_to_something_else_is_never_signalled(machine: Machine) -> None:
    machine.declare(pod("p", sh("exec sleep 999")))
    machine.start()
    machine.ready("p")
    reboot(machine)
    with subprocess.Popen(["sleep", "998"], user=machine.uid) as stranger:
        try:
            (record,) = machine.state.glob("pods/*/main.0/record")
            record.write_text(f"started {stranger.pid} {record.read_text().split()[2]}\n")
            machine.start()
            eventually(lambda: machine.container("p")["restartCount"] == 1 and sleepers(machine))
            machine.stop()
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_hazard_a_pod_that_ignores_sigterm_is_killed_after_its_grace_period(machine: Machine) -> None:
    script = "trap 'echo TERM >>signals' TERM; touch trapped; while :; do sleep 0.1; done"
    stubborn = pod("p", sh(script), terminationGracePeriodSeconds=3)
    stubborn["metadata"]["finalizers"] = ["example.com/keep"]
    machine.start()
    machine.apply(stubborn)
    eventually((machine.root / "trapped").exists)
    machine.kubectl("delete", "pod", "p", "--wait=false")
    assert machine.finished("p")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 137
    assert machine.lines("signals") == ["TERM"]


def test_hazard_a_flood_of_binary_output_without_newlines_takes_bounded_memory_and_disk(machine: Machine) -> None:
    machine.declare(pod("p", sh("head -c 200000000 /dev/zero; printf '\\377end'; exec sleep 999")))
    machine.start()
    eventually(lambda: sleepers(machine))
    assert sum(path.stat().st_size for path in machine.state.glob("pods/*/*/*")) < 11 << 20
    machine.spawn("tail", "kubectl", "logs", "p", "--tail=1").wait(60)
    assert (machine.root / "tail").read_bytes().endswith(b"\0\xffend")
    for pid in machine.processes():
        assert int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) < 100_000


def test_hazard_a_job_that_a_stop_or_a_reboot_cuts_short_is_disrupted_and_other_pods_start_again(
    machine: Machine,
) -> None:
    steady = pod("steady", sh("exec sleep 999"), initContainers=[sh("echo init >>inits", "init")])
    machine.declare(job("cut", "exec sleep 999"), job("done", "echo ran >>done"), steady)
    machine.start()
    eventually(lambda: machine.get("job", "done")["status"]["succeeded"] == 1)
    for count, interrupt in enumerate([Machine.stop, reboot], start=1):
        (running,) = eventually(lambda: [it for it in machine.pods("cut") if it["status"]["phase"] == "Running"])
        machine.ready("steady")
        interrupt(machine)
        machine.start()
        status = machine.finished(running["metadata"]["name"])
        assert status["phase"] == "Failed"
        assert [it["status"] for it in status["conditions"] if it["type"] == "DisruptionTarget"] == ["True"]
        eventually(lambda count=count: machine.container("steady")["restartCount"] == count)
    assert (machine.lines("done"), machine.lines("inits")) == (["ran"], ["init"] * 3)


def test_hazard_replicas_and_projects_share_a_port_and_a_clash_names_its_cause(machine: Machine) -> None:
    port, wide = free_port(), free_port()
    with machine_of("root") as other:
        for project in (machine, other):
            project.declare(workload("web", server(port), 2), service("web", port))
            project.start()
        for project in (machine, other):
            names = {it["metadata"]["name"] for it in project.ready("web", 2)}
            eventually(lambda: {fetch(project.address("web"), port) for _ in range(4)} == names)  # noqa: B023
    machine.declare(workload("wide", server(wide, "0.0.0.0"), 2), file="wide")
    message = machine.event("PortInUse", "wide")
    assert (
        f"listens on 0.0.0.0:{wide}" in message
        and "Pod/wide-" in message
        and "setpoint.local/port: assigned" in message
    )
    eventually(
        lambda: sorted(it["status"]["containerStatuses"][0]["ready"] for it in machine.pods("wide")) == [False, True]
    )


def test_hazard_a_program_that_ignores_host_works_behind_a_service_on_its_own_port(machine: Machine) -> None:
    ports = {"wide": free_port(), "local": free_port()}
    binds = {"wide": "0.0.0.0", "local": "127.0.0.1"}
    for name, port in ports.items():
        machine.declare(service(name, port), workload(name, server(port, binds[name])), file=name)

    def check(restarts: int) -> None:
        for name, port in ports.items():
            eventually(
                lambda name=name: machine.ready(name)[0]["status"]["containerStatuses"][0]["restartCount"] == restarts
            )
            assert eventually(lambda name=name, port=port: fetch(machine.address(name), port)).startswith(name)

    machine.start()
    check(0)
    for pid, command in machine.processes().items():
        if "pod_server" in command:
            os.kill(pid, signal.SIGKILL)
    check(1)
    for how, restarts in ((signal.SIGKILL, 1), (signal.SIGTERM, 2)):
        machine.stop(how)
        machine.start()
        check(restarts)
    assert "PortMoved" not in machine.log()


def test_hazard_the_proxy_gives_up_a_port_that_another_pod_needs(machine: Machine) -> None:
    port, target = free_port(), free_port()
    machine.declare(service("web", port, target), workload("web", server(target)))
    machine.start()
    eventually(lambda: fetch(machine.address("web"), port))
    machine.declare(pod("wide", server(port, "0.0.0.0")), file="wide")
    machine.ready("wide")
    assert "Pod/wide listens on" in machine.event("PortMoved", "web")
    moved = int(machine.get("service", "web")["metadata"]["annotations"]["setpoint.local/ports"].split("=")[1])
    assert eventually(lambda: fetch(machine.address("web"), moved)).startswith("web-")


def test_hazard_a_low_or_taken_service_port_is_replaced_and_the_variables_show_it(machine: Machine) -> None:
    target, taken = free_port(), free_port()
    busy = service("busy", taken, target, selector={"app": "web"})
    machine.declare(workload("web", server(target)), service("web", 81, target), busy)
    with socket.create_server(("0.0.0.0", taken)):
        machine.start()
        name = machine.ready("web")[0]["metadata"]["name"]
        low, other = map(int, machine.shell(name, "echo $WEB_SERVICE_PORT $BUSY_SERVICE_PORT").split())
        assert eventually(lambda: fetch(machine.address("web"), low)) == name
        assert eventually(lambda: fetch(machine.address("busy"), other)) == name and other != taken
    if machine.uid == 0:
        assert low == 81
    else:
        assert low > 1024 and f"81->{low}/TCP" in machine.setpoint("get", "service", "web")
        assert "ip_unprivileged_port_start=81" in machine.event("PortMoved", "web")


def test_hazard_nothing_outside_a_volume_is_touched(machine: Machine) -> None:
    volumes = [{"name": "v", "emptyDir": {}}]
    mount = {"name": "v", "mountPath": "/v"}
    trap = "echo kept >home/file; cd $VOLUME_V; ln -s $HOME link; mkdir locked; touch locked/x; chmod 500 locked"
    climber = sh("true", volumeMounts=[mount | {"subPathExpr": "$(UP)/new"}], env=[{"name": "UP", "value": ".."}])
    follower = sh("true", volumeMounts=[mount | {"subPath": "link/new"}])
    machine.declare(
        pod("link", follower, initContainers=[sh(trap, "init", volumeMounts=[mount])], volumes=volumes),
        pod("dots", climber, volumes=volumes),
    )
    machine.declare(named("ConfigMap", "c", data={"../x": ""}), file="key")
    machine.start()
    for name in ("link", "dots"):
        assert "leads out of its volume" in machine.waiting(name, "CreateContainerConfigError")
    assert machine.attempt("setpoint", "get", "configmap", "c").returncode == 1
    (machine.root / "manifests/key.yaml").unlink()
    machine.declare(named("ConfigMap", "other"))
    eventually(lambda: not list((machine.state / "pods").iterdir()))
    assert [path.name for path in (machine.root / "home").iterdir()] == ["file"]


def test_hazard_the_command_of_an_image_never_runs_on_the_host(machine: Machine) -> None:
    (machine.root / "bin").mkdir()
    (machine.root / "bin/sh").symlink_to("/bin/sh")
    machine.env["PATH"] = str(machine.root / "bin")
    machine.declare(
        pod("image", sh(": >image", image="localhost/app:1")),
        pod("bare", {"name": "main", "command": ["sh", "-c", ": >bare"]}),
    )
    machine.start()
    assert "apt install podman" in machine.waiting("image", "ContainerRuntimeMissing")
    eventually((machine.root / "bare").exists)
    assert not (machine.root / "image").exists()


def test_hazard_no_words_of_a_crashing_pod_take_a_service_off_its_port(machine: Machine) -> None:
    port, target = free_port(), free_port()
    machine.declare(service("web", port, target), workload("web", server(target)))
    machine.start()
    address = machine.address("web")
    eventually(lambda: fetch(address, port))
    other_port = f"import socket; socket.socket().bind(('', {free_port()}))"
    script = f'python3 -S -c "{other_port}" && echo bound >>runs; echo "Address already in use"; exit 1'
    with Load(address, port) as load:
        machine.declare(pod("liar", sh(script, ports=[{"containerPort": port}])), file="liar")
        eventually(lambda: len(machine.lines("runs")) >= 4)
    assert load.answers and load.failures == [] and "gave up port" not in machine.log()


def test_hazard_a_daemon_without_descriptors_fails_no_probe_and_invents_no_exit_code(machine: Machine) -> None:
    port, strict = free_port(), {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 30}
    probes = {
        "startupProbe": strict | {"tcpSocket": {"port": port}, "failureThreshold": 60},
        "readinessProbe": strict | {"httpGet": {"port": port}},
        "livenessProbe": strict | {"exec": {"command": ["sh", "-c", "echo >>probed"]}},
    }
    machine.declare(pod("web", server(port, "127.0.0.1", **probes)), job("once", f"echo ran >>runs; {UNTIL_GO}"))
    machine.start()
    before = machine.ready("web")[0]["status"]
    machine.ready("once")

    def allow_files(count: int) -> None:
        assert machine.process
        command = ["prlimit", f"--pid={machine.process.pid}", f"--nofile={count}:"]
        subprocess.run(command, user=machine.uid, group=machine.uid, check=True)

    allow_files(3)
    machine.write("go", "")
    eventually(lambda: not any(UNTIL_GO in command for command in machine.processes().values()))
    eventually(lambda: all(f"could not run the {it} probe" in machine.log() for it in ("readiness", "liveness")))
    probed = len(machine.lines("probed"))
    allow_files(resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    eventually(lambda: machine.get("job", "once")["status"]["succeeded"] == 1)
    eventually(lambda: len(machine.lines("probed")) > probed)
    assert machine.lines("runs") == ["ran"] and machine.get("pod", "web")["status"] == before
    assert "probe failed" not in machine.log()


def test_hazard_a_flood_of_connections_leaves_descriptors_for_pods_and_other_services(machine: Machine) -> None:
    port = free_port()
    others = {"selector": {"app": "web"}}
    echo = service("echo", port, protocol="UDP", **others)
    machine.declare(pod("web", server(port)), service("web", port), service("calm", port, **others), echo)
    machine.wrapper = ["prlimit", "--nofile=256"]
    machine.start()
    flooded, calm, echoing = map(machine.address, ("web", "calm", "echo"))
    eventually(lambda: fetch(flooded, port) and fetch(calm, port))
    with ExitStack() as clients:
        connections = [clients.enter_context(socket.create_connection((flooded, port), 60)) for _ in range(300)]
        eventually(lambda: "as many connections as the limit on open files allows" in machine.log())
        for _ in range(300):
            client = clients.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            client.sendto(b"hello", (echoing, port))
        assert fetch(calm, port) == "web" and machine.shell("web", "echo $HOSTNAME") == "web"
        # The last client has waited, and was not refused.
        for connection in connections[:-1]:
            connection.close()
        connections[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert connections[-1].recv(12) == b"HTTP/1.1 200"
    assert "Too many open files" not in machine.log()


def test_hazard_a_paused_log_follower_holds_no_file(machine: Machine) -> None:
    machine.declare(pod("p", sh(f"echo first; {UNTIL_GO}; seq 8000000; exec sleep 999")))
    machine.start()
    machine.ready("p")
    assert machine.process
    descriptors = Path(f"/proc/{machine.process.pid}/fd")

    def open_logs() -> list[Path]:
        return [it for it in descriptors.iterdir() if ".log" in (path := os.path.realpath(it)) and "/pods/" in path]

    reading, writing = os.pipe()
    machine.start_process([program("kubectl"), "logs", "p", "--follow"], writing, subprocess.DEVNULL)
    os.close(writing)
    with open(reading, "rb") as output:
        assert output.readline() == b"first\n" and open_logs()
        machine.write("go", "")
        eventually(lambda: sleepers(machine) and not open_logs())
        assert b"8000000\n" in output
