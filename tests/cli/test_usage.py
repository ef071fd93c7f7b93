"""Wrong calls, and failures that come before any model is loaded."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
COMMANDS = ["chat", "run", "plan", "pull", "pack", "score"]
COMMANDS += ["bench speed", "bench agent", "bench machine", "bench cache", "bench synth"]


def test_version_is_the_projects(program):
    version = re.search(
        r"project\(spillway VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text()
    )
    assert program.output("--version") == f"spillway {version[1]}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(program, command):
    flags = set(re.findall(r"--[a-z-]+", program.output(*command.split(), "--help")))
    pages = ["command-line.md"] + ["benchmarks.md"] * command.startswith("bench")
    page = "".join((REPOSITORY / "docs" / name).read_text() for name in pages)
    assert len(flags) > 1
    assert flags <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("", "name a command"),
        ("bench", "speed"),
        ("fly", "fly"),
        ("run", "MODEL"),
        ("run m", "prompt is empty"),
        ("run m a b", "b"),
        ("run m a --tape 8G", "--tape"),
        ("run m a --vram lots", "--vram"),
        ("plan m --disk-rate 0", "--disk-rate"),
        ("run m a --ram lots", "--ram"),
        ("run m a --threads 0", "--threads"),
        ("run m a --threads 1 --threads 2", "--threads"),
        ("run m a --context -1", "--context"),
        ("run m a --max-tokens 1.5", "--max-tokens"),
        ("run m a --seed 99999999999999999999", "out of range"),
        ("run m a --temperature nan", "--temperature"),
        ("run m a --top-p 2", "from 0 to 1"),
        ("run m a --think maybe", "on, off"),
        ("run m a --raw --system s", "--raw"),
        ("run m a --reads", "--reads"),
        ("score m", "--token-ids"),
        ("score m --text a --token-ids b", "--token-ids"),
        ("bench speed m --runs 0", "--runs"),
        ("bench cache", "TRACE"),
        ("bench cache t --capacity 11", "at most 1"),
        ("bench cache t --capacity nan", "at most 1"),
    ],
)
def test_wrong_calls(program, call, expected):
    assert expected in program.error(2, *call.split())


def test_cuda_without_a_card_is_reported_before_a_download(program, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    line = program.error(1, "run", "owner/absent", "Hi", "--device", "cuda")
    assert line.startswith("spillway: --device cuda: ")
    assert any(cause in line for cause in ("no CUDA", "NVIDIA driver"))


def test_errors_cannot_drive_the_terminal(program, tmp_path):
    folder = tmp_path / "a\x1b[2J\x9b\nb"
    folder.mkdir()
    assert r"a\x1b[2J\x9b b" in program.error(1, "run", folder, "Hi")


@pytest.mark.parametrize(
    ("stdin", "expected"),
    [("Hi".encode("utf-16"), "not UTF-8"), (b"a" * (2**24 + 1), "limit of 16")],
    ids=["utf-16", "huge"],
)
def test_bad_stdin(program, stdin, expected):
    assert expected in program.error(1, "run", "m", stdin=stdin)
