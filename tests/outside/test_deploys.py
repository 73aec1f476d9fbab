"""Deploys from a real git repository, Sources with real kustomize and helm, and backups with volumes."""

import hmac
import json
import os
import shutil
import subprocess

import pytest
from conftest import eventually
from door import Door, Traffic, app
from machine import machine_of, named

BUILD = 'test "$(cat version)" != unbuildable && cp version built'
SERVE = 'test "$(cat built)" != crashing && NAME=$(cat built) exec python3 -S door_server.py'


@pytest.fixture
def door():
    with machine_of("root") as machine:
        machine.env["PATH"] += f":{os.environ['KUBE_BIN']}"
        made = Door(machine)
        machine.write("code/door_server.py", machine.log("door_server.py"))
        git(machine, "init", "-b", "main")
        yield made


def git(machine, *arguments):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *author, *arguments], cwd=machine.root / "code", env=machine.env, text=True)


def commit(machine, **files):
    for name, text in files.items():
        machine.write(f"code/{name}", text)
    git(machine, "add", "-A")
    git(machine, "commit", "--allow-empty", "-m", "change")


def site(**source):
    return app("site", host="site.test", command=SERVE, source={"git": "code", "ref": "main", "build": BUILD} | source)


def as_stack(one):
    return named("Stack", "all", "setpoint.local/v1", spec={"apps": {"site": one["spec"]}})


@pytest.mark.parametrize("form", [dict, as_stack])
def test_commits_deploy_fail_and_roll_back_with_no_failed_request(door, form):
    machine = door.machine

    def deploy(version, *flags):
        commit(machine, version=version)
        return machine.attempt("setpoint", "status", "--wait", *flags)

    def after_a_crash():
        machine.setpoint("delete", "pods", "-l", "app=site")
        door.settle()
        return door.served_by("site.test")

    commit(machine, version="one")
    machine.declare(form(site()))
    door.start()
    door.settle()
    with Traffic(door, "site.test") as traffic:
        assert deploy("two").returncode == 0 and door.served_by("site.test") == "two"
        failed = deploy("unbuildable")
        assert (
            failed.returncode == 1
            and "build exited with code 1" in failed.stdout
            and door.served_by("site.test") == "two"
        )
        for version in ("unbuildable", "crashing"):
            taken_back = deploy(version, "--rollback")
            assert taken_back.returncode == 1 and "taken back, and all is healthy" in taken_back.stderr
            assert door.served_by("site.test") == "two"
        assert deploy("three").returncode == 0 and deploy("four").returncode == 0
        machine.setpoint("rollout", "undo", "site")
        door.settle()
    assert traffic.failures == []
    assert after_a_crash() == "three"
    machine.stop()
    door.start()
    assert after_a_crash() == "three"
    assert deploy("five").returncode == 0 and door.served_by("site.test") == "five"

    # A change of the manifest can be taken back too, and holds until the next.
    broken = site()
    broken["spec"]["command"] = "exit 3"
    machine.declare(form(broken))
    assert "taken back, and all is healthy" in machine.attempt("setpoint", "status", "--wait", "--rollback").stderr
    assert after_a_crash() == "five"
    broken["spec"]["command"] = "NAME=mended exec python3 -S door_server.py"
    machine.declare(form(broken))
    door.settle()
    assert door.served_by("site.test") == "mended"


def test_checkouts_go_with_their_revisions_and_polls_and_webhooks_are_followed(door):
    machine = door.machine
    commit(machine, version="v0")
    machine.declare(site(poll="1s"))
    door.start()
    for number in range(1, 8):
        commit(machine, version=f"v{number}")
        eventually(lambda number=number: door.served_by("site.test") == f"v{number}")
    eventually(lambda: len(list((machine.state / "checkouts").iterdir())) == 6)

    machine.declare(site(poll="1d", webhook="hook"), named("Secret", "hook", stringData={"token": "s3cret"}))
    door.settle()
    eventually(lambda: door.ask("site.test", "/git/site", "POST", "{}").status == 401)
    signature = "sha256=" + hmac.new(b"s3cret", b"{}", "sha256").hexdigest()
    for version, header in [("hub", {"X-Hub-Signature-256": signature}), ("lab", {"X-Gitlab-Token": "s3cret"})]:
        commit(machine, version=version)
        assert door.ask("site.test", "/git/site", "POST", "{}", **header).status == 202
        eventually(lambda version=version: door.served_by("site.test") == version)

    (machine.root / "code").rename(machine.root / "gone")
    failed = machine.attempt("setpoint", "status", "--wait")
    assert failed.returncode == 1 and "git: " in failed.stdout and door.served_by("site.test") == "lab"
    machine.declare(named("Secret", "hook"))
    eventually(lambda: [*(machine.state / "checkouts").iterdir(), *(machine.state / "repositories").iterdir()] == [])


def settings(name, value="1"):
    return json.dumps(named("ConfigMap", name, data={"key": value}))


def values(machine):
    return {
        it["metadata"]["name"]: it["data"]["key"] for it in machine.get("configmaps")["items"] if "key" in it["data"]
    }


def source(**spec):
    return named("Source", "more", "setpoint.local/v1", spec=spec)


def test_hazard_a_source_follows_git_and_a_failure_deletes_nothing(door):
    machine = door.machine
    commit(machine, **{"deploy/a.yaml": settings("a"), "deploy/b.yaml": settings("b"), "other.yaml": "not: one"})
    machine.declare(source(git="code", path="deploy"))
    door.start()
    door.settle()
    assert values(machine) == {"a": "1", "b": "1"}
    git(machine, "rm", "deploy/b.yaml")
    for broken, told in [
        ("a: [", "deploy/a.yaml"),
        (settings("a").replace('"data"', '"date"'), "date"),
        ("", "0 objects"),
    ]:
        commit(machine, **{"deploy/a.yaml": broken})
        failed = machine.attempt("setpoint", "status", "--wait")
        assert failed.returncode == 1 and told in failed.stdout and values(machine) == {"a": "1", "b": "1"}
    commit(machine, **{"deploy/a.yaml": "\ufeff" + settings("a", "2") + "\r\n"})
    door.settle()
    assert values(machine) == {"a": "2"}
    eventually(lambda: len(list((machine.state / "checkouts").iterdir())) == 1)


def test_a_kustomization_is_checked_planned_and_rendered_again_when_its_base_changes(door):
    machine = door.machine
    machine.write("k/base/a.yaml", settings("a").replace('"data"', '"date"'))
    machine.write("k/base/kustomization.yaml", "resources: [a.yaml]")
    machine.write("k/live/kustomization.yaml", "resources: [../base]\nnamePrefix: live-")
    machine.declare(source(path="k/live"))
    checked = machine.attempt("setpoint", "check")
    assert checked.returncode == 1 and all(
        it in checked.stdout + checked.stderr for it in ("ConfigMap/live-a", "all.yaml")
    )
    machine.write("k/base/a.yaml", settings("a"))
    assert "ConfigMap/live-a" in machine.setpoint("plan")
    door.start()
    door.settle()
    machine.write("k/base/a.yaml", settings("a", "2"))
    door.settle()
    assert values(machine) == {"live-a": "2"}
    machine.write("k/base/kustomization.yaml", "resources: [missing.yaml]")
    failed = machine.attempt("setpoint", "status", "--wait")
    assert failed.returncode == 1 and "missing.yaml" in failed.stdout and values(machine) == {"live-a": "2"}


def test_a_chart_keeps_its_random_values_until_an_input_changes(door):
    machine = door.machine
    machine.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
    machine.write("chart/templates/a.yaml", settings("{{ .Release.Name }}", "{{ .Values.word }}-{{ randAlpha 9 }}"))
    machine.declare(source(path="chart", values={"word": "one"}))
    seen = []
    for _ in range(2):
        door.start()
        door.settle()
        seen.append(values(machine)["more"])
        machine.stop()
    machine.declare(source(path="chart", values={"word": "two"}))
    door.start()
    door.settle()
    assert seen[0] == seen[1] and [seen[0][:4], values(machine)["more"][:4]] == ["one-", "two-"]


def test_a_commit_is_not_checked_out_while_only_part_of_it_is_fetched(door):
    machine = door.machine
    commit(machine, version="one")
    repository = named("Repository", "code", "setpoint.local/v1", spec={"git": "code", "poll": "1h"})
    machine.declare(repository)
    door.start()
    door.settle()
    commit(machine, version="two")
    new, tree = git(machine, "rev-parse", "HEAD", "HEAD^{tree}").split()
    for name in (new, tree):
        copy = machine.state / "repositories/default_code/objects" / name[:2] / name[2:]
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(machine.root / "code/.git/objects" / name[:2] / name[2:], copy)

    def conditions():
        found = machine.get("checkouts")["items"]
        return {
            it["type"] for one in found for it in one.get("status", {}).get("conditions", []) if it["status"] == "True"
        }

    machine.declare(
        repository, named("Checkout", "two", "setpoint.local/v1", spec={"repository": "code", "commit": new})
    )
    eventually(lambda: conditions() == {"ReconcileFailed"})
    machine.setpoint("status", "--wait")
    assert (machine.state / "checkouts/default_two/version").read_text() == "two"


def test_hazard_a_backup_brings_volumes_and_code_to_another_place(door):
    machine = door.machine
    commit(machine, version="one")
    keeper = (
        'cd "$DATA"; test -e file || (date +%N >file; chmod 640 file; ln -s /etc/passwd link; mkfifo pipe); sleep 600'
    )
    machine.declare(site(), named("App", "db", "setpoint.local/v1", spec={"command": keeper, "data": True}))
    door.start()
    door.settle()
    look = 'cd "$DATA"; cat file; stat -c %a file; readlink link'
    before, archive = machine.shell("db", look), machine.root.parent / "backup.tar"
    saved = machine.attempt("setpoint", "backup", "--volumes", str(archive))
    assert "and 1 volume" in saved.stdout and "is using db-data" in saved.stderr and archive.stat().st_mode & 0o77 == 0
    assert "setpoint down" in machine.attempt("setpoint", "restore", str(archive)).stderr
    machine.shell("db", 'echo later >"$DATA/file"')
    machine.stop()

    (machine.root / "short.tar").write_bytes(archive.read_bytes()[:-1536])
    assert "cut short" in machine.attempt("setpoint", "restore", "short.tar").stderr
    machine.setpoint("restore", str(archive))
    assert [it.read_text() for it in machine.state.glob("*/volumes/*/file")] == ["later\n"]

    with machine_of("root") as other:
        for folder in ("manifests", "code"):
            shutil.copytree(machine.root / folder, other.root / folder, dirs_exist_ok=True)
        shutil.rmtree(machine.state)
        other.setpoint("restore", str(archive))
        elsewhere = Door(other)
        elsewhere.start()
        other.setpoint("status", "--wait")
        assert other.shell("db", look) == before and elsewhere.served_by("site.test") == "one"
