"""Mistakes that only a program that really listens can show."""

from conftest import eventually
from machine import Machine, free_port, named


def test_a_program_that_listens_on_another_port_is_told_which(machine: Machine) -> None:
    fixed, replaced, other = free_port(), free_port(), free_port()

    def app(name: str, port: int, setting: str = "", **spec: object) -> dict[str, object]:
        command = f"{setting} exec python3 -S pod_server.py"
        return named("App", name, "setpoint.local/v1", spec={"command": command, "port": port, **spec})

    machine.declare(
        app("fixed", fixed, f"PORT={fixed}"),
        app("other", free_port(), f"PORT={other}"),
        app("replaced", free_port(), envFrom=[{"secretRef": {"name": "s"}}]),
        named("Secret", "s", stringData={"PORT": str(replaced)}),
    )
    machine.start()
    for name, port, remedy in [
        ("other", other, "$PORT"),
        ("replaced", replaced, "`envFrom`"),
    ]:
        line = eventually(lambda name=name: [it for it in status(machine) if f"App/{name}" in it and "listens" in it])[
            0
        ]
        assert f"listens on port {port}" in line and remedy in line
    machine.ready("fixed")


def status(machine: Machine) -> list[str]:
    return machine.attempt("setpoint", "status").stdout.splitlines()
