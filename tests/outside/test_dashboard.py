"""`setpoint ui` in Chromium. With $SCREENSHOTS set to a folder, each state that a test reaches is saved there."""

import json
import os
import re
import shutil
import signal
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
    page = browser.new_context(viewport={"width": 1280, "height": 720}).new_page()
    mishaps, requested = [], []
    page.on("pageerror", mishaps.append)
    page.on("dialog", mishaps.append)
    page.on("request", lambda request: requested.append(request.url))

    def open_page(*flags):
        page.goto(serve(project, *flags))
        return page

    yield open_page
    origin = page.url.split("?")[0]
    page.context.close()
    assert not mishaps
    assert all(url.startswith(origin) for url in requested)


def serve(project, *flags):
    (project.root / "ui.log").unlink(missing_ok=True)
    project.spawn("ui.log", "setpoint", "ui", *flags)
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


def test_only_with_its_flag_it_stops_starts_and_restarts(project, visit):
    project.write("manifests/s.yaml", manifest("setpoint.local/v1", "App", "api", spec={"command": "exec sleep 600"}))
    project.start()
    address, key = serve(project).split("#")
    stop = urllib.request.Request(f"{address}act?action=stop&kind=app&namespace=default&name=api", method="POST")
    stop.add_header("Authorization", f"Bearer {key}")
    with pytest.raises(urllib.error.HTTPError, match="405"):
        urllib.request.urlopen(stop)

    page = visit("--actions")
    row(page, "api").click()
    seen = set()
    for action, done, count in [("Stop", "stopped", 0), ("Start", "started", 1), ("Restart", "restarted", 1)]:
        page.get_by_role("button", name=action, exact=True).click()
        expect(page.locator(".actions")).to_contain_text(f"app/api {done}")
        project.setpoint("status", "--wait")
        new = {pod["metadata"]["name"] for pod in project.get("pods")["items"]} - seen
        assert len(new) == count
        seen |= new
    photograph(page, "actions")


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


def app(name, command, **spec):
    return manifest("setpoint.local/v1", "App", name, spec={"command": command, **spec})


def selected(page):
    return page.locator(".row[aria-selected=true]")


def test_the_address_keeps_the_object_tab_and_filter_for_a_reload_and_a_new_tab(daemon, visit):
    daemon.write("manifests/all.yaml", deployment("web", 1) + deployment("other", 1))
    page = visit()
    page.get_by_label("Filter").fill("deploy/web")
    row(page, "Pod").click()
    tab(page, "YAML")
    page.reload()
    second = page.context.new_page()
    second.goto(page.url)
    for each in (page, second):
        expect(selected(each)).to_contain_text("Podweb-")
        expect(each.locator("#details .body")).to_contain_text("kind: Pod")
        expect(each.get_by_label("Filter")).to_have_value("deploy/web")
        expect(row(each, "other")).to_have_count(0)


def test_an_apps_url_is_a_link_during_a_rollout_and_a_new_pod_is_not_drawn_as_old(project, visit):
    project.start()
    serve_if = f"until test -e %s; do sleep 0.1; done; exec {sys.executable} -m http.server --bind $HOST $PORT"
    project.write("manifests/shop.yaml", app("shop", serve_if % ".", port=8080))
    is_first_of_new = 'test -e "$HOSTNAME" || { test "$V" = new && mkdir first && touch "$HOSTNAME"; }'
    gate = {"exec": {"command": ["sh", "-c", is_first_of_new]}, "periodSeconds": 1}
    project.write("manifests/web.yaml", deployment("web", 4, readinessProbe=gate))
    page = visit()
    expect(page.locator("#totals")).to_contain_text("1 healthy")
    url = row(page, "shop").get_by_role("link").get_attribute("href")

    project.write("manifests/shop.yaml", app("shop", serve_if % "never", port=8080))
    expect(row(page, "shop")).to_have_class(re.compile("progressing"))
    row(page, "shop").locator(".name").click()
    for place in (row(page, "shop"), page.locator("#details")):
        expect(place.get_by_role("link")).to_have_attribute("href", url)

    # No old Pod is ready, and one new one is.
    project.write("manifests/web.yaml", deployment("web", 4, readinessProbe=gate, env=[{"name": "V", "value": "new"}]))
    expect(row(page, "web")).to_contain_text("1/4")
    assert [row(page, "web").locator(f".bar .{part}").count() for part in ("good", "old")] == [1, 0]


def test_logs_offer_the_crash_keep_their_place_and_their_end_and_work_for_a_service(project, visit):
    project.start()
    script = (
        "test -e crashed || { touch crashed; echo FATAL; exit 3; }; head -c 1500000 /dev/zero | tr '\\0' x; echo;"
        "echo THE END; until test -e go; do sleep 0.1; done; seq 600; while sleep 0.1; do date +%N; done"
    )
    service = manifest("v1", "Service", "front", spec={"selector": {"app": "web"}, "ports": [{"port": 8080}]})
    project.write("manifests/web.yaml", deployment("web", 1, script) + service)
    page = visit()
    row(page, "Servicefront").click()
    log = tab(page, "Logs").locator(".log")
    eventually(lambda: log.count() and log.evaluate("log => log.textContent.endsWith('THE END\\n')"))

    project.write("go", "")
    eventually(lambda: log.evaluate("log => log.textContent.includes('600\\n') && log.textContent.length < 9000"))
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 4
    shown = log.evaluate("log => { log.scrollTop = 500; return log.textContent }")
    eventually(lambda: len(log.text_content()) > len(shown) + 150)
    assert log.text_content().startswith(shown) and log.evaluate("log => log.scrollTop") == 500

    page.get_by_role("button", name="The run that crashed: code 3").click()
    eventually(lambda: log.text_content() == "FATAL\n")
    row(page, "Deploymentweb").click()
    expect(tab(page, "Events")).to_contain_text("exited with code 3")


def test_selected_text_neither_blanks_nor_freezes_the_panel(project, visit):
    project.start()
    project.write("manifests/web.yaml", deployment("web", 1, "echo first; while sleep 0.2; do date +%N; done"))
    page = visit()
    row(page, "web").click()
    log = tab(page, "Logs").locator(".log")
    expect(log).to_contain_text("first")
    shown = log.evaluate(
        "log => { getSelection().setBaseAndExtent(log.firstChild, 0, log.firstChild, 5); return log.textContent }"
    )
    eventually(lambda: len(log.text_content()) > len(shown))
    assert page.evaluate("getSelection().toString()") == "first"
    page.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
    page.get_by_role("button", name="YAML").press("Enter")
    expect(page.locator("#details .body")).to_contain_text("kind: Deployment")


# The lowest contrast of any visible text against what is behind it, by WCAG's formula, with that text.
LOWEST_CONTRAST = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { brush.fillStyle = colour; brush.fillRect(0, 0, 1, 1); }
    const linear = (it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((it) => linear(it / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (it) => (it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : []);
  const hasText = (it) => it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).map((it) => {
    const ratio = luminance(behind(it)) / luminance([...behind(it), getComputedStyle(it).color]);
    return [Math.max(ratio, 1 / ratio), it.textContent];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


def test_it_can_be_read_wide_narrow_and_dark(project, visit):
    project.start()
    unready = {"exec": {"command": ["false"]}}
    workloads = [
        app("checkout-frontend", "exec sleep 600", replicas=2),
        app("checkout-worker", "echo cannot reach the database; exit 3"),
        deployment("search", 1, readinessProbe=unready),
    ]
    project.write("manifests/all.yaml", "".join(workloads))
    page = visit()
    expect(page.locator("#totals")).to_have_text("1 failing1 in progress1 healthy")
    row(page, "checkout-worker").click()
    expect(page.locator("#details")).to_contain_text("What holds it up")
    for width, scheme in [(1280, "light"), (1280, "dark"), (900, "light"), (390, "light"), (390, "dark")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        expect(page.get_by_text("1 failing")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert (lowest := page.evaluate(LOWEST_CONTRAST))[0] >= 4.5, lowest
        for name in page.locator(".row .name").all():
            box, start = (
                name.bounding_box(),
                name.locator(".clipped").evaluate("it => [it.clientWidth, it.scrollWidth]"),
            )
            assert box["x"] + box["width"] <= width and start[0] >= min(start[1], 120), name.text_content()
        photograph(page, f"{width}-{scheme}")


def test_the_keyboard_keeps_its_focus_and_its_place(daemon, visit):
    daemon.write("manifests/all.yaml", "".join(manifest("v1", "ConfigMap", f"map{n:03}") for n in range(300)))
    page = visit()
    row(page, "map001").click()

    def press(key):
        page.keyboard.press(key)
        expect(selected(page)).to_be_in_viewport()
        return int(selected(page).locator(".name").text_content()[3:])

    assert [press("End"), press("ArrowUp"), press("Home")] == [299, 298, 0]
    further = press("PageDown")
    assert 10 < further < 25 and [press("PageDown"), press("PageUp")] == [2 * further, further]
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_contain_text("Latest Events")
    assert press("ArrowDown") == further + 1

    page.keyboard.press("Tab")
    for key, name in [("ArrowRight", "Events"), ("End", "YAML"), ("Enter", "YAML")]:
        page.keyboard.press(key)
        expect(page.get_by_role("button", name=name, pressed=True)).to_be_focused()
    expect(page.locator("#details .body")).to_contain_text("kind: ConfigMap")
    expect(page.get_by_role("button", name="YAML")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("tree")).to_be_focused()
    assert press("ArrowDown") == further + 2


def test_the_filter_takes_what_the_commands_take_and_opens_the_rows_that_match(daemon, visit):
    daemon.write("manifests/all.yaml", deployment("web", 2) + deployment("db", 1) + manifest("v1", "ConfigMap", "web"))
    page = visit()
    expect(page.locator("#totals")).to_have_text("3 healthy")
    row(page, "Deploymentweb").locator(".caret").click()
    expect(row(page, "Podweb")).to_have_count(0)
    for text, kinds in [
        ("pods", "Deployment ReplicaSet Pod Deployment ReplicaSet Pod Pod"),
        ("deploy/web", "Deployment ReplicaSet Pod Pod"),
        ("cm", "ConfigMap"),
        ("deployments.apps db", "Deployment ReplicaSet Pod"),
        ("po/db-", "Deployment ReplicaSet Pod"),
    ]:
        page.get_by_label("Filter").fill(text)
        expect(page.locator(".row .kind")).to_have_text(kinds.split())


def test_a_stalled_daemon_a_deleted_selection_and_a_lost_trail_are_said(daemon, visit):
    daemon.write("manifests/all.yaml", deployment("web", 1))
    page = visit()
    row(page, "Pod").click()
    expect(page.locator("#details")).to_contain_text(re.compile(r"Made by \S*.*replicaset\.rhai"))
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()

    daemon.stop()
    daemon.start("--runtime", "simulated")
    expect(page.locator("#details")).to_contain_text(re.compile(r"Made by .*replicaset\.rhai.*is not remembered"))
    daemon.setpoint("delete", "pods", "--all")
    expect(page.locator("#details")).to_contain_text("It has been deleted")


def test_it_counts_the_objects_that_break_a_rule(daemon, visit):
    daemon.write("manifests/web.yaml", deployment("web", 1, "true"))
    page = visit()
    row(page, "Deploymentweb").click()
    rule = 'const CONTROLS = #{ kind: ["Deployment"] }; fn validate(it) { deny("no"); }'
    daemon.write("controllers/none.rhai", rule)
    eventually(lambda: "1 stored object breaks a rule" in page.locator("#problems").text_content())
