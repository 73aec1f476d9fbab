"""Prints figures as they are measured, each beside its target."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    under: float | None = None
    over: float | None = None

    @property
    def met(self) -> bool:
        return (self.under is None or self.value <= self.under) and (self.over is None or self.value >= self.over)

    @property
    def shown(self) -> str:
        """To three significant digits."""
        return f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"

    @property
    def verdict(self) -> str:
        bounds = [f"{word} {n:g}" for word, n in (("at most", self.under), ("at least", self.over)) if n is not None]
        return f"{bounds[0]}: {'met' if self.met else 'MISSED'}" if bounds else ""


class Report:
    def __init__(self, judges: bool = True) -> None:
        self.figures: list[Figure] = []
        self.judges = judges

    def add(self, name: str, value: float, unit: str, under: float | None = None, over: float | None = None) -> None:
        figure = Figure(name, value, unit, under, over) if self.judges else Figure(name, value, unit)
        self.figures.append(figure)
        print(f"{name:<64}{figure.shown:>10} {unit:<6}{figure.verdict}".rstrip(), flush=True)

    def missed(self) -> bool:
        return not all(figure.met for figure in self.figures)

    def save(self, path: Path) -> None:
        if self.figures:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps([asdict(figure) for figure in self.figures], indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Report":
        report = cls()
        report.figures = [Figure(**fields) for fields in json.loads(path.read_text())]
        return report

    def as_markdown(self) -> str:
        rows = (f"| {f.name} | {f.shown} {f.unit} |\n" for f in self.figures)
        return "| Figure | Measured |\n|---|--:|\n" + "".join(rows)


def medians(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def percentile(samples: list[float], percent: int) -> float:
    return sorted(samples)[(len(samples) * percent - 1) // 100]
