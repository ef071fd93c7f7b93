"""`bench cache`, on traces small enough to work out, and on recorded ones."""

import json
import re

import numpy as np
import pytest

OPENING = 32


def write_trace(path, tokens, layers, experts, top_k=1):
    header = {"model": "M", "layers": layers, "experts": experts, "top_k": top_k}
    lines = [json.dumps(header), *(" ".join(map(str, token)) for token in tokens)]
    path.write_text("\n".join(lines) + "\n")
    return path


def test_recorded_traces_give_the_published_rates(spillway, shared_dir):
    folder = shared_dir / "traces"
    pattern = r"^\| (\S+) \| ([\d. /]+) \| [\d. /]+ \| ([\d. /]+) \|$"
    table = re.findall(pattern, (folder / "README.md").read_text(), re.MULTILINE)
    assert len(table) == len(list(folder.glob("*.trace.xz"))) > 0
    savings = []
    for name, lru, belady in table:
        rows = spillway.json("bench", "cache", folder / f"{name}.trace.xz")["capacities"]
        for policy, cells in (("lru", lru), ("belady", belady)):
            measured = [100 * row["miss_rate"][policy] for row in rows]
            published = [float(cell) for cell in cells.split("/")]
            assert measured == pytest.approx(published, abs=0.051), (name, policy)
        for rates in (row["miss_rate"] for row in rows):
            assert rates["belady"] <= rates["default"] <= rates["lru"] + 0.01, name
            if rates["lru"] < 0.9995:
                savings.append(1 - rates["default"] / rates["lru"])
    assert np.mean(savings) >= 0.11


@pytest.mark.parametrize("name", ["kimi-linear-48b", "gpt-oss-120b"])
def test_history_saves_misses_after_a_restart(spillway, shared_dir, name):
    path = shared_dir / "traces" / f"{name}.trace.xz"
    rates = spillway.json("bench", "cache", path, capacity=0.37)["restart_miss_rate"]
    assert rates["learned"] <= 0.7 * rates["cold"]


def test_a_loop_longer_than_the_cache(spillway, tmp_path):
    """Each token uses the same expert of 8 layers, and 4 fit."""
    path = write_trace(tmp_path / "t", [[1] * 8] * (OPENING + 70), layers=8, experts=2)
    rates = spillway.json("bench", "cache", path, capacity=0.25)["miss_rate"]
    assert (rates["lru"], rates["static"], rates["prefill"]) == (1, 6 / 8, 4 / 8)
    assert rates["belady"] == 4 / 8
    # The engine must have a slot for the expert that it reads, so the other 7 share 3.
    assert rates["default"] == pytest.approx(4 / 7, abs=0.01)


def test_a_change_of_topic_defeats_only_fixed_placements(spillway, tmp_path):
    tokens = [[0, 1]] * OPENING + [[6, 7]] * 10
    path = write_trace(tmp_path / "t", tokens, layers=1, experts=8, top_k=2)
    rates = spillway.json("bench", "cache", path, capacity=0.25)["miss_rate"]
    assert rates == {"default": 0.1, "lru": 0.1, "static": 1, "prefill": 1, "belady": 0.1}


def test_no_slots_and_every_slot(spillway, tmp_path):
    path = write_trace(tmp_path / "t", [[0]] * (OPENING + 1), layers=1, experts=1)
    report = spillway.json("bench", "cache", path, "--capacity", 0.01, "--capacity", 1)
    rates = [set(row["miss_rate"].values()) for row in report["capacities"]]
    assert rates == [{1}, {0}]


def test_table(spillway, tmp_path):
    path = write_trace(tmp_path / "t", [[3]] * (OPENING + 1), layers=1, experts=4)
    lines = spillway.output("bench", "cache", path, capacity=0.5).splitlines()
    names, row = lines[2:4]
    assert lines[-1].split()[:3] == ["50.0%", "5.9%", "0.0%"]  # 1 miss in 17 tokens, or none
    assert names.split() == ["capacity", "slots", "default", "lru", "static", "prefill", "belady"]
    assert row.split() == ["50.0%", "2", "0.0%", "0.0%", "100.0%", "0.0%", "0.0%"]


@pytest.mark.parametrize(
    ("tokens", "layers", "expected"),
    [(OPENING, 1, "give a longer trace"), (OPENING + 1, 5, "limit of 262144")],
)
def test_refusals(spillway, tmp_path, tokens, layers, expected):
    path = write_trace(tmp_path / "t", [[0] * layers] * tokens, layers, experts=65536)
    assert expected in spillway.refusal("bench", "cache", path)
