#!/usr/bin/env python3
"""Draws `chorus bench --json`, or a page's first table, from standard input as an SVG on standard output."""

import itertools
import json
import math
import sys
from html import escape

RIVALS = ["naive", "hand_tuned", "hand_written", "giant_launch", "starpu", "best_single"]
LEFT, PER_DOUBLING, ROW, TOP = 330, 90, 20, 50


def position(speed: float) -> float:
    return LEFT + PER_DOUBLING * (2 + math.log2(speed))


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, bars: list[tuple[str, float]]) -> str:
    bottom = TOP + ROW * len(bars)
    parts = [text(10, 20, title)]
    for speed in (0.25, 0.5, 1, 2, 4, 8, 16):
        parts.append(f'<path d="M{position(speed):.0f} {TOP - 5}V{bottom}" stroke="#ccc"/>')
        parts.append(text(position(speed), TOP - 10, f"{speed}x", "middle"))
    for index, (label, speed) in enumerate(bars):
        y = TOP + ROW * index + ROW / 2
        colour = "#2f7ed8" if speed >= 1 else "#c9506a"
        parts.append(
            f'<path d="M{position(1):.0f} {y:.0f}H{position(speed):.1f}" stroke="{colour}" stroke-width="13"/>'
        )
        parts.append(text(LEFT - 10, y + 4, label, "end"))
        parts.append(text(position(max(speed, 1)) + 6, y + 4, f"{speed:.2f}"))
    size = f'width="{position(16) + 60:.0f}" height="{bottom + 10}"'
    style = 'font-family="sans-serif" font-size="13" style="background:#fff"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>"])


def bars_of_jobs(lines: list[str]) -> list[tuple[str, float]]:
    jobs = [json.loads(line) for line in lines if line.strip()]
    return [
        (f"{job['job']} against {rival.replace('_', ' ')}", job[f"speedup_over_{rival}"])
        for job in jobs
        for rival in RIVALS
        if f"speedup_over_{rival}" in job and (rival != "best_single" or len(job["devices"]) > 1)
    ]


def bars_of_table(lines: list[str]) -> list[tuple[str, float]]:
    from_table = itertools.dropwhile(lambda line: not line.startswith("|"), lines)
    table = itertools.takewhile(lambda line: line.startswith("|"), from_table)
    heads, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table)
    return [(f"{row[0]}: {head}", float(cell)) for row in rows for head, cell in zip(heads[1:], row[1:], strict=True)]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--table"]):
        sys.exit("Usage: chorus bench --json | plot.py TITLE >speed.svg, or plot.py TITLE --table <PAGE.md >speed.svg")
    bars_of = bars_of_table if sys.argv[2:] else bars_of_jobs
    print(draw(sys.argv[1], bars_of(sys.stdin.readlines())))


if __name__ == "__main__":
    main()
