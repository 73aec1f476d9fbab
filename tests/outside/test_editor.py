"""Drives `setpoint lsp` from Neovim, with the set-up that the manual gives."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from conftest import program

HERE = Path(__file__).parent
HEAD = """import "lib/pods" as pods;
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Site", schema: #{
    replicas: #{ type: "integer", description: "How many <b>copies</b>." },
    tier: #{ type: "string", "enum": ["web", "db"] },
} };
// Counts them.
fn helper(site) { site.spec.replicas }
"""
RULE = """const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Site" };
fn validate(site) { if site.spec.replicas > 3 { deny("spec.replicas", "too many"); } }
"""
SITE = "apiVersion: example.com/v1\nkind: Site\nmetadata: {name: s}\n"
DEPLOYMENT = (
    "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  template:\n    spec:\n      containers:\n"
)


def script(code, ask):
    return {
        "file": "controllers/site.rhai",
        "text": f"{HEAD}fn reconcile(site) {{\n{code}\nhelper(site);\n}}",
        "ask": ask,
    }


def manifest(text, ask, file="manifests/s.yaml"):
    return {"file": file, "text": text, "ask": ask}


@pytest.fixture
def editor(project):
    project.write("controllers/site.rhai", script("", "")["text"])
    project.write("controllers/few.rhai", RULE)
    project.write("manifests/s.yaml", SITE)
    setup = re.search(r"```lua\n(.*?)```", (HERE / "../../docs/editors.md").read_text(), re.S)[1]
    answers = project.root / "answers.json"

    def play(*steps):
        path = f"{Path(program('setpoint')).parent}:{project.env['PATH']}"
        env = project.env | {"PATH": path, "STEPS": json.dumps(steps), "ANSWERS": str(answers), "LANG": "C.UTF-8"}
        command = [
            "nvim",
            "--headless",
            "-n",
            "-u",
            project.write("init.lua", setup),
            "-c",
            f"luafile {HERE}/editor.lua",
        ]
        ended = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=200)
        assert ended.returncode == 0, ended.stderr + answers.read_text()
        return json.loads(answers.read_text())

    return play


def test_findings_come_and_go_as_one_types(editor, project):
    slip, unparsed, mended, refused, misspelt, unsaved, fine = editor(
        script('print("é" + site.spec.replcas);', "diagnostics"),
        script("let = 1;", "diagnostics"),
        script("site.spec.replicas;", "diagnostics"),
        manifest(SITE + "spec:\n  replicas: 9", "diagnostics"),
        manifest(SITE + "spec:\n  teir: web", "diagnostics"),
        manifest("apiVersion: v1\nkind: Secrt\nmetadata: {name: a}", "diagnostics", "manifests/new file.yaml"),
        manifest(SITE, "diagnostics"),
    )
    assert slip == [
        {
            "line": 9,
            "marked": "replcas",
            "severity": 1,
            "message": "Site has no field `spec.replcas`\ndid you mean `replicas`?",
        }
    ]
    assert not mended and not fine and [it["line"] for it in unparsed] == [9]
    assert [(it["line"], "rule few: spec.replicas: too many" in it["message"]) for it in refused] == [(5, True)]
    assert [(it["marked"], "did you mean `tier`?" in it["message"]) for it in misspelt] == [("teir", True)]
    assert "did you mean `Secret`?" in unsaved[0]["message"]
    assert (project.root / "manifests/s.yaml").read_text() == SITE


def test_completion_knows_what_stands_before_the_cursor(editor):
    cases = [
        (script("site.spec.‸", "completion"), ["replicas", "tier"]),
        (script("for pod in pods::owned(#{}) { print(pod.status.pod‸", "completion"), ["podIP", "phase"]),
        (script('lookup("Dep‸', "completion"), ["Deployment", "Site"]),
        (script('list("Pod").pluck("spec.containers.‸")', "completion"), ["image"]),
        (script('list("Pod", #{ fields: #{ "status.‸" } })', "completion"), ["phase"]),
        (script('ensure(#{ kind: "Service", spec: #{ type: "NodePort", ‸ } });', "completion"), ["ports", "selector"]),
        (script("pods::‸", "completion"), ["least_useful_first", "READY"]),
        (script("let size = 1; ens‸", "completion"), ["ensure", "helper", "size", "site", "pods"]),
        (script('"a".‸', "completion"), ["trim", "to_base64"]),
        (manifest(SITE + "spec:\n  replicas: 1\n  ‸", "completion"), ["tier"]),
        (manifest(SITE + "spec: {tier: ‸", "completion"), ["web", "db"]),
        (manifest("apiVersion: apps/v1\nkind: ‸", "completion"), ["DaemonSet"]),
        (
            manifest("{broken\n---\n" + DEPLOYMENT + "      - name: a\n        ima‸", "completion"),
            ["image", "imagePullPolicy"],
        ),
    ]
    answers = editor(*[step for step, _ in cases])
    for (step, wanted), items in zip(cases, answers, strict=True):
        assert set(wanted) <= {item["label"] for item in items}, step["text"]
    assert [item["label"] for item in answers[0][:2]] == ["replicas", "tier"]
    assert [item["textEdit"]["newText"] for item in answers[9]] == ["tier: "]
    assert "announce" not in {item["label"] for item in answers[6]}


def test_hover_tells_types_and_references(editor):
    cases = [
        (script("site.spec.repl‸icas;", "hover"), ["replicas: integer", r"How many \<b\>copies"]),
        (script('lookup("Pod", "a").spec.cont‸ainers;', "hover"), ["list of Container"]),
        (script("pru‸ne();", "hover"), ["prune()", "Deletes the children"]),
        (script("hel‸per(site);", "hover"), ["helper(site)", "Counts them."]),
        (manifest(SITE + "spec:\n  repl‸icas: 1", "hover"), ["replicas: integer"]),
    ]
    for (step, wanted), answer in zip(cases, editor(*[step for step, _ in cases]), strict=True):
        assert all(part in answer["contents"]["value"] for part in wanted), step["text"]


def test_definitions_lead_into_the_built_ins(editor):
    cases = [
        (script("pods::least_use‸ful_first([]);", "definition"), "built-in/lib/pods.rhai", "fn least_useful_first("),
        (script("pods::REA‸DY;", "definition"), "built-in/lib/pods.rhai", "export const READY ="),
        (script("ens‸ure(#{});", "definition"), "functions.d.rhai", "fn ensure("),
        (script('list("Deploy‸ment");', "definition"), "built-in/deployment.rhai", "const CONTROLS"),
        (script("hel‸per(site);", "definition"), "controllers/site.rhai", "fn helper("),
        (manifest(SITE + "spec:\n  ti‸er: web", "definition"), "controllers/site.rhai", "    tier:"),
        (manifest("apiVersion: setpoint.local/v1\nkind: A‸pp", "definition"), "built-in/app.rhai", "const CONTROLS"),
    ]
    for (_, name, start), answer in zip(cases, editor(*[case[0] for case in cases]), strict=True):
        file = Path(unquote(answer["uri"].removeprefix("file://")))
        assert str(file).endswith(name) and file.read_text().split("\n")[answer["range"]["start"]["line"]].startswith(
            start
        )
