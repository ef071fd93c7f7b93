"""Includes point down the table of layers, never up, and every layer has a quick test."""

import re
from pathlib import Path

TESTS = Path(__file__).resolve().parent
SOURCES = TESTS.parent / "src"

# From the top. Layers in one row may not include each other.
ROWS = [
    ["cli"],
    ["bench"],
    ["batch", "server"],
    ["api"],
    ["chat", "pack"],
    ["engine"],
    ["models"],
    ["experts", "state"],
    ["device"],
    ["checkpoint", "text"],
    ["formats"],
    ["base"],
]
DEPTH = {layer: depth for depth, row in enumerate(ROWS) for layer in row}


def test_every_folder_is_in_the_table():
    assert {path.name for path in SOURCES.iterdir() if path.is_dir()} == set(DEPTH)


def test_includes_point_down():
    includes = [
        (layer, path, header)
        for layer in DEPTH
        for path in (SOURCES / layer).rglob("*")
        if path.is_file()
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)
    ]
    assert includes
    wrong = [
        f"{path.relative_to(SOURCES)} includes {header}"
        for layer, path, header in includes
        if not _may_include(layer, header)
    ]
    assert not wrong


def test_the_quick_run_covers_every_layer():
    listed = [TESTS.parent / line for line in (TESTS / "quick.txt").read_text().splitlines()]
    quick = [*listed, *TESTS.glob("*/*_test.cpp")]
    # The formats are decoded by the checkpoint's tests and multiplied by the device's.
    assert set(DEPTH) - {path.parent.name for path in quick} == {"formats"}


def _may_include(layer, header):
    if ".." in header:
        return False
    target = header.partition("/")[0]
    return target == layer or target not in DEPTH or DEPTH[target] > DEPTH[layer]
