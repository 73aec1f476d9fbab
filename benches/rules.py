"""What rules cost: Pods under ten typical ones, Pods beside ten for another kind, and `check` beside `opa exec`.

Eight of the rules refuse and two amend. For `check`, both programs read the same folder of YAML files, with the eight
in Rhai and in Rego, and must find the same number of faults.
"""

import json
import statistics
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import peers
from kube import Object
from loop import make_ready
from report import Report
from servers import Setpoint, binary, setpoint
from workloads import deployment

# For each rule that refuses: what it says, and its test of the Pod or of a container, in Rhai and in Rego.
OF_POD = {
    "needs an app label": ("pod.metadata.labels?.app == ()", "not pod.metadata.labels.app"),
    "uses the host's network": ("pod.spec.hostNetwork == true", "pod.spec.hostNetwork"),
    "has a hostPath": ("(pod.spec.volumes ?? []).some(|it| it.hostPath != ())", "pod.spec.volumes[_].hostPath"),
}
OF_CONTAINER = {
    "is not pinned": ('it.image.ends_with(":latest")', 'endswith(it.image, ":latest")'),
    "is from another registry": ('!it.image.starts_with("app")', 'not startswith(it.image, "app")'),
    "is privileged": ("it.securityContext?.privileged == true", "it.securityContext.privileged"),
    "asks for no memory": ("it.resources?.requests?.memory == ()", "not it.resources.requests.memory"),
    "has a hostPort": ("(it.ports ?? []).some(|port| port.hostPort != ())", "it.ports[_].hostPort"),
}
AMENDING = [
    '#{ metadata: #{ labels: #{ tier: "web" } } }.merged(pod)',
    "#{ spec: #{ securityContext: #{ runAsNonRoot: true } } }.merged(pod)",
]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--pods", type=int, default=10_000, help="default: 10000")
    parser.add_argument("--files", type=int, default=1000, help="Deployments for `check`; default: 1000")
    parser.add_argument("--runs", type=int, default=5, help="of each, for a median; default: 5")


def refusing() -> list[str]:
    of_pod = [f'fn validate(pod) {{ if {test} {{ deny("{fault}"); }} }}' for fault, (test, _) in OF_POD.items()]
    return of_pod + [
        f'fn validate(pod) {{ for it in pod.spec.containers {{ if {test} {{ deny("{fault}"); }} }} }}'
        for fault, (test, _) in OF_CONTAINER.items()
    ]


def save_rules(server: Setpoint, kind: str, functions: list[str]) -> None:
    for number, function in enumerate(functions):
        script = f'const CONTROLS = #{{ apiVersion: "v1", kind: "{kind}" }};\n{function}\n'
        (server.folder / f"controllers/rule-{number}.rhai").write_text(script)


def run(options: Namespace, report: Report) -> None:
    kinds = (None, "Secret", "Pod")
    runs = [[ready(options.pods, kind) for kind in kinds] for _ in range(options.runs)]
    bare, beside, under = (statistics.median(times) for times in zip(*runs, strict=True))
    report.add(f"{options.pods:,} Pods ready, with no rule", bare, "s")
    report.add("beside ten rules for another kind", beside / bare, "x", under=1.1)
    report.add("under ten rules", under / bare, "x", under=1.5)
    with setpoint(start=False) as server:
        compare_check(server, options, report)


def ready(pods: int, kind: str | None) -> float:
    with setpoint("--runtime", "simulated", start=False) as server:
        if kind:
            save_rules(server, kind, refusing() + [f"fn mutate(pod) {{ {body} }}" for body in AMENDING])
        server.start()
        seconds = make_ready(server, pods // 100, 100)
        if (kind == "Pod") != ('"tier"' in server.command("get", "pods", "-l", "app=app-0", "-o", "json")):
            sys.exit("the rules did not amend the Pods that they are for, and only those")
        return seconds


def as_yaml(value: Object, indent: str = "") -> str:
    def entry(key: str, item: object) -> str:
        if isinstance(item, list) and isinstance(item[0], dict):
            return f"{indent}{key}:\n" + "".join(f"{indent}- {as_yaml(it, indent + '  ').lstrip()}" for it in item)
        if isinstance(item, dict):
            return f"{indent}{key}:\n{as_yaml(item, indent + '  ')}"
        return f"{indent}{key}: {json.dumps(item)}\n"

    return "".join(entry(key, item) for key, item in value.items())


def timed(folder: Path, *command: str | Path) -> tuple[float, Object]:
    started = time.perf_counter()
    finished = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return time.perf_counter() - started, json.loads(finished.stdout)


def compare_check(server: Setpoint, options: Namespace, report: Report) -> None:
    save_rules(server, "Pod", refusing())
    for number in range(options.files):
        text = as_yaml(deployment(f"app-{number}", 3))
        server.save(f"app-{number}.yaml", text.replace("app:1", "app:latest") if number % 10 == 0 else text)
    rules = [f'deny contains "{fault}" if {{ {test} }}' for fault, (_, test) in OF_POD.items()]
    rules += [
        f'deny contains "{fault}" if {{ some it in pod.spec.containers; {test} }}'
        for fault, (_, test) in OF_CONTAINER.items()
    ]
    (server.folder / "policy").mkdir()
    (server.folder / "policy/rules.rego").write_text("\n".join(["package rules", "pod := input.spec.template", *rules]))

    ours, theirs = [], []
    for _ in range(options.runs):
        seconds, findings = timed(server.folder, binary(), "check", "-o", "json")
        ours.append(seconds)
        faults = {len(findings["errors"]), len(range(0, options.files, 10))}
        if not options.alone:
            seconds, found = timed(
                server.folder, peers.opa(), "exec", "-b", "policy", "--decision", "rules/deny", "manifests"
            )
            theirs.append(seconds)
            faults.add(sum(len(it["result"]) for it in found["result"]))
        if len(faults) != 1:
            sys.exit(f"the numbers of faults differ: {faults}")
    report.add(f"check of {options.files:,} files", statistics.median(ours), "s")
    if theirs:
        report.add("opa: the same", statistics.median(theirs), "s")
        report.add("ratio to opa: check", statistics.median(theirs) / statistics.median(ours), "x", over=5)
