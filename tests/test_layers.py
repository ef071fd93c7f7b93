"""Includes point down the table of layers, never up."""

import re
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"

# From the top. Layers in one row may not include each other.
ROWS = [
    ["cli"],
    ["bench"],
    ["batch"],
    ["server"],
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


def _may_include(layer, header):
    if ".." in header:
        return False
    target = header.partition("/")[0]
    return target == layer or target not in DEPTH or DEPTH[target] > DEPTH[layer]
