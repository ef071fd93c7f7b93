"""scripts/chart.py, on made-up figures."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
SVG = "{http://www.w3.org/2000/svg}"


def chart(*arguments):
    command = [sys.executable, ROOT / "scripts" / "chart.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def spread(median):
    return {"median": median, "min": median / 2, "max": median * 2}


def test_bars_are_as_long_as_their_ratios(tmp_path):
    peer = {"prefill_tps": spread(40), "prefill_ratio": spread(3), "launch_ratio": None}
    peer |= {"decode_tps": spread(8), "decode_ratio": spread(0.5)}
    path = tmp_path / "<a>-&-b.json"
    path.write_text(json.dumps({"prefill_tps": spread(120), "decode_tps": spread(4), "peer": peer}))
    svg = ElementTree.fromstring(chart("speed", path).stdout)
    _, won, lost = svg.iter(SVG + "rect")
    assert float(won.get("width")) == pytest.approx(6 * float(lost.get("width")), rel=0.01)
    assert won.get("fill") != lost.get("fill")
    texts = [text.text for text in svg.iter(SVG + "text")]
    assert texts[1:3] == ["<a> & b: prefill", "3.00x: 120 against 40 tok/s"]


def test_agent_runs_must_be_alike(tmp_path):
    def run(name, seconds, seed=0):
        workloads = {"coding": {"opening_ttft_s": {"worst": seconds}, "later_ttft_s": None}}
        (tmp_path / name).write_text(json.dumps({"seed": seed, "workloads": workloads}))
        return tmp_path / name

    assert "5.00x: 2 against 10 s" in chart("agent", run("a", 2), run("b", 10)).stdout
    assert "the same flags" in chart("agent", run("a", 2), run("b", 10, seed=1)).stderr
    assert "--against" in chart("speed", run("a", 2)).stderr


def test_a_column_of_the_matrix_is_the_mean_of_its_models_medians(tmp_path):
    pairs = {"a": [[1, 1], [4, 2], [9, 1]], "b": [[24, 3]]}
    models = {name: {"Prompt 64": {"ours_and_theirs": speeds}} for name, speeds in pairs.items()}
    path = tmp_path / "matrix.json"
    path.write_text(json.dumps(models))
    assert "4.00x: from 2.00 to 8.00" in chart("matrix", path).stdout
