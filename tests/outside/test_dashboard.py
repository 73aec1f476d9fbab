"""`setpoint ui` in Chromium. With $SCREENSHOTS set to a folder, each state that a test reaches is saved there."""

import json
import os
import re
import shutil
import sys
import urllib.error
import urllib.request

import pytest
from conftest import eventually
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "chromium is missing"
    with sync_playwright() as playwright:
        # Nothing but loopback can be reached, also for the browser's own purposes.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, project):
    """Opens the project's dashboard. The page must raise no error or dialog, and load nothing from elsewhere."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    mishaps, requested = [], []
    page.on("pageerror", mishaps.append)
    page.on("dialog", mishaps.append)
    page.on("request", lambda request: requested.append(request.url))

    def open_page():
        page.goto(serve(project))
        return page

    yield open_page
    origin = page.url
    page.close()
    assert not mishaps
    assert all(url.startswith(origin) for url in requested)


def serve(project):
    project.spawn("ui.log", "setpoint", "ui")
    return eventually(lambda: re.search(r"(http://\S+)\n", project.log("ui.log")))[1]


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text).first


def tab(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    return page.locator("#details .body")


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def manifest(api_version, kind, name, **fields):
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}) + "\n---\n"


def deployment(name, replicas, script="exec sleep 600", **container):
    labels = {"app": name}
    containers = [{"name": "main", "command": ["sh", "-c", script], **container}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", "Deployment", name, spec=spec)


def test_it_follows_a_project_from_empty_through_a_rollout_to_failure(project, visit):
    project.start()
    page = visit()
    expect(page.locator("#empty")).to_contain_text("Nothing is running yet")
    assert "#" not in page.url
    photograph(page, "empty")

    project.write("manifests/web.yaml", deployment("web", 4, "echo listening on $POD_IP; exec sleep 600"))
    shop = {"command": f"exec {sys.executable} -m http.server --bind $HOST $PORT", "port": 8080, "replicas": 2}
    project.write("manifests/shop.yaml", manifest("setpoint.local/v1", "App", "shop", spec=shop))
    project.write("manifests/settings.yaml", manifest("v1", "ConfigMap", "settings", data={"theme": "dark"}))
    expect(page.locator("#totals")).to_have_text("3 healthy")
    expect(row(page, "web")).to_contain_text("4/4")
    expect(row(page, "shop")).to_contain_text(re.compile(r"2/2http://"))
    photograph(page, "healthy")

    probe = {"exec": {"command": ["test", "-e", "warm"]}, "periodSeconds": 1}
    project.write("manifests/web.yaml", deployment("web", 4, readinessProbe=probe))
    expect(row(page, "web")).to_contain_text("3/4")
    row(page, "web").click()
    expect(tab(page, "Why").locator(".excerpt").first).to_contain_text(re.compile(r"deployment\.rhai:\d+.*\("))
    expect(page.locator("#totals")).to_contain_text("1 in progress")
    photograph(page, "rolling")

    project.write("manifests/web.yaml", deployment("web", 4, "echo cannot reach the database; exit 3"))
    project.write("manifests/settings.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndate: {}\n")
    project.write("controllers/backup.rhai", "fn reconcile(volume) {\n    let size = ;\n}\n")
    expect(page.locator("#problems")).to_contain_text(re.compile(r"settings\.yaml:5.*backup\.rhai:2"))
    expect(page.locator("#totals")).to_contain_text("1 failing")
    expect(tab(page, "Logs")).to_contain_text("cannot reach the database")
    photograph(page, "failing")

    project.stop()
    expect(page.get_by_role("alert")).to_contain_text("Not live")
    (project.root / "manifests/web.yaml").unlink()
    project.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(row(page, "web-")).to_have_count(0)


def test_hostile_text_stays_text_and_secrets_stay_hidden(project, visit):
    project.start()
    greeting = [{"name": "TEXT", "value": HOSTILE + "\x1b[2J\u202e"}]
    project.write("manifests/web.yaml", deployment("web", 1, 'echo "$TEXT"; exec sleep 600', env=greeting))
    project.write("manifests/<img src=y>.yaml", manifest("v1", "ConfigMap", "a", **{HOSTILE: 1}))
    script = f'const CONTROLS = #{{ apiVersion: "v1", kind: "Secret" }};\nfn reconcile(it) {{ throw `{HOSTILE}`; }}'
    project.write("controllers/rude.rhai", script)
    project.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "hunter2"}},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "<img src=z>&a=#"}},
    )
    page, replies = visit(), []
    page.on("requestfinished", lambda request: replies.append(request.response()))

    expect(page.locator("#problems")).to_contain_text("<img src=y>.yaml")
    expect(page.locator("#problems")).to_contain_text(re.compile("rude fails.*<script>"))
    expect(page.locator("#details")).to_contain_text(HOSTILE)
    row(page, "web").click()
    expect(tab(page, "Logs")).to_contain_text(HOSTILE + r"\u{1b}[2J\u{202e}")
    row(page, "<img src=z>").click()
    expect(tab(page, "YAML")).to_contain_text("<img src=z>&a=#")
    row(page, "Secret").click()
    expect(tab(page, "YAML")).to_contain_text("password: 7 bytes")
    expect(tab(page, "Why")).to_contain_text(HOSTILE)
    expect(tab(page, "Events")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script").count() == 0
    everything = "".join(reply.text() for reply in list(replies))
    assert "7 bytes" in everything and "hunter2" not in everything and "aHVudGVyMg" not in everything


def test_only_its_key_opens_it_and_nothing_can_be_changed(daemon):
    origin, key = serve(daemon).split("#")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def code(path, key, method="GET"):
        request = urllib.request.Request(origin + path, headers={"Authorization": f"Bearer {key}"}, method=method)
        try:
            return direct.open(request).status
        except urllib.error.HTTPError as refusal:
            return refusal.code

    for path in ["key", "overview", "folder", "controllers", "object?kind=Namespace&name=default"]:
        assert [code(path, ""), code(path, key[:-1]), code(path, key), code(path, key, "POST")] == [401, 401, 200, 405]
    for path in ["api/v1/secrets", "object?kind=Secret&namespace=default", "setpoint/v1/stop"]:
        assert code(path, key) == 404


def test_ten_thousand_pods_make_only_a_screenful_of_rows(daemon, visit):
    daemon.write("manifests/all.yaml", "".join(deployment(f"web{number}", 100) for number in range(100)))
    page = visit()
    expect(page.locator("#totals")).to_have_text("100 healthy", timeout=300_000)
    name = daemon.get("pods", "-l", "app=web57")["items"][-1]["metadata"]["name"]
    page.get_by_label("Filter").fill("pod/")
    expect(page.locator("#rows")).to_have_css("height", f"{10_200 * 32}px")
    page.locator("#tree").evaluate("tree => tree.scrollTo(0, tree.scrollHeight)")
    expect(row(page, "web99-")).to_be_visible()
    assert page.get_by_role("treeitem").count() < 60
    page.get_by_label("Filter").fill(name)
    expect(page.get_by_role("treeitem")).to_have_count(3)
