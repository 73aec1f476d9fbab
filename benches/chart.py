"""Draws the ratios to peers as bars on a logarithmic scale."""

import math
from html import escape

from report import Report

PREFIX = "ratio to "
LEFT, WIDTH, ROW, TOP = 290, 420, 24, 52


def draw(reports: dict[str, Report]) -> str:
    ratios = [figure for report in reports.values() for figure in report.figures if figure.name.startswith(PREFIX)]
    if not ratios:
        raise SystemExit("the saved figures hold no ratio; run a part that has a peer, without --alone")
    powers = [math.log10(value) for figure in ratios for value in (figure.value, 1, 10)]
    low, high, bottom = math.floor(min(powers)), math.ceil(max(powers)), TOP + ROW * len(ratios)

    def x(value: float) -> float:
        return round(LEFT + WIDTH * (math.log10(value) - low) / (high - low), 1)

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">How many times leaner Setpoint is</text>',
    ]
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 6}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle" fill="#555">{tick:,g}&#215;</text>')
    for row, figure in enumerate(ratios):
        y, colour = TOP + ROW * row, "#2a7f62" if figure.value >= 1 else "#c77d19"
        parts.append(f'<text x="16" y="{y + 12}">{escape(figure.name.removeprefix(PREFIX))}</text>')
        parts.append(f'<path d="M{x(1)} {y + 8}H{x(figure.value)}" stroke="{colour}" stroke-width="15"/>')
        end = x(max(figure.value, 1))
        parts.append(f'<text x="{end + 6:.1f}" y="{y + 12}">{figure.shown}&#215;</text>')
    size = f'width="{LEFT + WIDTH + 70}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, *parts, "</svg>\n"])
