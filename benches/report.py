"""Prints figures as they are measured, each beside its target."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    target: str = ""
    met: bool = True


class Report:
    def __init__(self) -> None:
        self.figures: list[Figure] = []

    def add(self, name: str, value: float, unit: str, under: float | None = None, over: float | None = None) -> None:
        figure = Figure(name, round(value, 4), unit)
        if under is not None:
            figure.target, figure.met = f"at most {under:g}", value <= under
        if over is not None:
            figure.target, figure.met = f"at least {over:g}", value >= over
        self.figures.append(figure)
        verdict = f"{figure.target}: {'met' if figure.met else 'MISSED'}" if figure.target else ""
        print(f"{name:<62}{value:>12,.3f} {unit:<6}{verdict}".rstrip(), flush=True)

    def missed(self) -> bool:
        return not all(figure.met for figure in self.figures)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps([asdict(figure) for figure in self.figures], indent=1) + "\n")


def percentile(samples: list[float], percent: int) -> float:
    return sorted(samples)[(len(samples) * percent - 1) // 100]
