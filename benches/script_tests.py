"""What `setpoint test` takes for a typical test: a new kind, its Deployment and Pods, one change and a deletion.

`check` of every built-in script is timed too.
Times are CPU, which is what one test takes however many run side by side.
"""

import resource
import statistics
from argparse import ArgumentParser, Namespace

from report import Report
from servers import Setpoint, setpoint

SCRIPT = """\
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Website" };

fn reconcile(site) {
    let labels = #{ site: site.metadata.name };
    let template = #{ metadata: #{ labels: labels }, spec: #{ containers: [#{ name: "web", command: ["serve"] }] } };
    let web = ensure(#{
        apiVersion: "apps/v1", kind: "Deployment", metadata: #{ name: site.metadata.name },
        spec: #{ replicas: site.spec.replicas, selector: #{ matchLabels: labels }, template: template },
    });
    set_status(#{ ready: web.status?.readyReplicas ?? 0 });
}
"""
TEST = """
fn test_number_NUMBER() {
    for replicas in [2, 3] {
        let spec = #{ replicas: replicas };
        apply(#{ apiVersion: "example.com/v1", kind: "Website", metadata: #{ name: "a" }, spec: spec });
        settle();
        assert_eq(lookup("Website", "a").status.ready, replicas);
    }
    delete(lookup("Website", "a"));
    settle();
    assert_eq(list("Pod").len(), 0);
}
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--tests", type=int, default=200, help="default: 200")


def run(options: Namespace, report: Report) -> None:
    with setpoint(start=False) as project:
        (project.folder / "controllers/website.rhai").write_text(SCRIPT)
        times = []
        for count in (1, options.tests + 1):
            tests = "".join(TEST.replace("NUMBER", str(number)) for number in range(count))
            (project.folder / "controllers/website.test.rhai").write_text(tests)
            times.append(timed_tests(project)[0])
        report.add("a typical test", (times[1] - times[0]) / options.tests, "ms", under=20)
        report.add("the whole command with one test, compiling every script", times[0], "ms")
    with setpoint(start=False) as project:
        spent, count = timed_tests(project, "--built-in")
        report.add(f"the {count} tests of the built-in controllers, mean", spent / count, "ms")
        checks = [timed(project, "check", "--built-in")[0] for _ in range(5)]
        report.add("check of the built-in scripts and their tests", statistics.median(checks), "ms", under=500)


def timed_tests(project: Setpoint, *flags: str) -> tuple[float, int]:
    """Milliseconds of CPU, and how many tests passed."""
    spent, output = timed(project, "test", *flags)
    return spent, int(output.splitlines()[-1].split()[0])


def timed(project: Setpoint, *arguments: str) -> tuple[float, str]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = project.command(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000, output
