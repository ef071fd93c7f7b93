"""Prints an SVG chart of how many times faster than a peer Spillway is, from benchmarks' JSON.

Usage: chart.py speed FILE...      each from `bench speed --against`; its name labels its bars
       chart.py agent OURS THEIRS  each from `bench agent`
       chart.py matrix FILE...     each from `cpu_matrix.py --json`
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any
from xml.etree import ElementTree

WIDTH, LEFT, RIGHT, TOP, ROW = 820, 230, 260, 44, 28
INK, AHEAD, BEHIND = "#24292f", "#2a7ab9", "#c9622d"
PHASES = {
    "prefill": ("prefill_tps", "tok/s"),
    "decode": ("decode_tps", "tok/s"),
    "launch": ("launch_s", "s"),
}
TURNS = {"opening_ttft_s": "opening turn", "later_ttft_s": "worst later turn"}


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float
    low: float
    high: float
    remark: str


def read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def compare(ours: float, theirs: float, unit: str) -> str:
    def short(figure: float) -> str:
        return f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"

    return f"{short(ours)} against {short(theirs)} {unit}"


def speed_bars(files: list[Path]) -> Iterator[Bar]:
    for path in files:
        report = read(path)
        if not (peer := report.get("peer")):
            raise ValueError(f"{path} is not from `bench speed --against PATH --json`")
        for phase, (key, unit) in PHASES.items():
            if ratio := peer[f"{phase}_ratio"]:
                label = f"{path.stem.replace('-', ' ').capitalize()}: {phase}"
                remark = compare(report[key]["median"], peer[key]["median"], unit)
                yield Bar(label, ratio["median"], ratio["min"], ratio["max"], remark)


def agent_bars(files: list[Path]) -> Iterator[Bar]:
    reports = [read(path) for path in files]
    settings = {tuple(map(report.get, ("seed", "scale", "generate"))) for report in reports}
    if len(reports) != 2 or len(settings) != 1 or not all("workloads" in r for r in reports):
        raise ValueError("give two files from `bench agent --json`, with the same flags")
    ours, theirs = (report["workloads"] for report in reports)
    for name in filter(theirs.__contains__, ours):
        for key, turn in TURNS.items():
            if ours[name][key] and theirs[name][key]:
                we, they = ours[name][key]["worst"], theirs[name][key]["worst"]
                ratio = they / we
                label = f"{name.capitalize()}: {turn}"
                yield Bar(label, ratio, ratio, ratio, compare(we, they, "s"))


def matrix_bars(files: list[Path]) -> Iterator[Bar]:
    """Each column's mean over the models, from the worst of them to the best."""
    columns: dict[str, list[float]] = {}
    for path in files:
        for cells in read(path).values():
            for name, cell in cells.items():
                ratio = median(ours / theirs for ours, theirs in cell["ours_and_theirs"])
                columns.setdefault(name, []).append(ratio)
    for name, ratios in columns.items():
        low, high = min(ratios), max(ratios)
        yield Bar(name, geometric_mean(ratios), low, high, f"from {low:.2f} to {high:.2f}")


def draw(title: str, bars: list[Bar]) -> str:
    if not bars:
        raise ValueError("the files have no figure in common")
    bottom = TOP + ROW * len(bars)
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(bar.high for bar in bars))
    svg = ElementTree.Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {bottom + ROW}",
        role="img",
        fill=INK,
        style="font: 14px sans-serif",
    )

    def add(tag: str, text: str | None = None, **attributes: float | str) -> None:
        values = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(svg, tag, values).text = text

    add("title", title)
    add("rect", width="100%", height="100%", fill="white")
    add("text", title, x=WIDTH / 2, y=24, text_anchor="middle", font_weight="bold")
    for index, bar in enumerate(bars):
        y = TOP + ROW * (index + 0.5)
        colour = AHEAD if bar.ratio >= 1 else BEHIND
        add("text", bar.label, x=LEFT - 10, y=y + 5, text_anchor="end")
        add("rect", x=LEFT, y=y - 9, width=unit * bar.ratio, height=18, fill=colour)
        add("line", x1=LEFT + unit * bar.low, x2=LEFT + unit * bar.high, y1=y, y2=y, stroke=INK)
        add("text", f"{bar.ratio:.2f}x: {bar.remark}", x=LEFT + unit * bar.high + 8, y=y + 5)
    add("line", x1=LEFT + unit, x2=LEFT + unit, y1=TOP, y2=bottom, stroke=INK, stroke_dasharray="3")
    add("text", "the peer", x=LEFT + unit, y=bottom + 16, text_anchor="middle")
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    kinds = {"speed": speed_bars, "agent": agent_bars, "matrix": matrix_bars}
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--title", default="How many times faster Spillway is")
    options = parser.parse_args()
    try:
        print(draw(options.title, list(kinds[options.kind](options.files))))
    except (OSError, ValueError) as error:
        parser.exit(1, f"chart.py: {error}\n")


if __name__ == "__main__":
    main()
