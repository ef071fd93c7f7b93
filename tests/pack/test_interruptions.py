"""`pack` from a hub that fails, killed at any moment, and pointed at the wrong folder."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from checkpoint.mock_hub import REPO, Fault, MockHub
from pack.models import Source, contents, shards
from support import configs
from support.gguf_file import write_gguf
from support.program import failure_line
from support.servers import wait_until
from support.weights import random_weights

JOURNAL = "spillway-pack.journal"


@pytest.fixture
def source(sources):
    return sources("qwen").folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "packed"


@pytest.fixture
def expected(spillway, source, tmp_path):
    spillway.json("pack", source, tmp_path / "expected")
    return contents(tmp_path / "expected")


@pytest.fixture
def hub(spillway, source, tmp_path):
    hub = MockHub()
    hub.files = contents(source)
    (tmp_path / "tmp").mkdir()
    inherited = {k: v for k, v in spillway.environment.items() if not k.startswith("HF_")}
    spillway.environment = inherited | {"HF_ENDPOINT": hub.url, "TMPDIR": str(tmp_path / "tmp")}
    yield hub
    hub.close()


def start(spillway, *arguments, **flags):
    command = spillway.command("pack", *arguments, **flags)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=spillway.environment, **pipes)


def weight_files(hub):
    return sorted(name for name in hub.files if name.endswith(".safetensors"))


def start_and_stall(spillway, hub, out, **flags):
    """Returns once some units are recorded, while the last shard keeps it waiting."""
    hub.faults[weight_files(hub)[-1]] = [Fault(), Fault(stall_after=1000)]  # after its header
    process = start(spillway, REPO, out, threads=64, **flags)
    wait_until(lambda: not any(hub.faults.values()))
    wait_until(lambda: (out / JOURNAL).exists() and b"#" in (out / JOURNAL).read_bytes())
    return process


@pytest.fixture
def begun(spillway, hub, out):
    process = start_and_stall(spillway, hub, out)
    process.kill()
    process.communicate()
    return out


def test_from_a_hub_that_drops_connections(spillway, hub, out, expected, tmp_path):
    for name in weight_files(hub):
        hub.faults[name] = [Fault(drop_after=3000), Fault(), Fault(drop_after=200_000)]
    spillway.json("pack", REPO, out)
    assert contents(out) == expected
    assert not any(hub.faults.values())
    for name in weight_files(hub):
        assert len(hub.downloads(name)) <= 5
        assert hub.bytes_sent(name) <= len(hub.files[name]) + 65536
    assert not list((spillway.scratch / "cache").rglob("*.safetensors"))
    assert not list((tmp_path / "tmp").iterdir())


def test_goes_on_after_the_hub_fails(spillway, hub, out, expected):
    hub.faults[weight_files(hub)[-1]] = [Fault(), Fault(status=404)]
    assert REPO in spillway.refusal("pack", REPO, out)
    assert not shards(out)
    spillway.json("pack", REPO, out)
    assert contents(out) == expected


def test_goes_on_after_a_kill(spillway, begun, expected):
    assert not shards(begun)
    assert "repeat the `spillway pack`" in spillway.refusal("plan", begun)
    assert spillway.json("pack", REPO, begun)["resumed_bytes"] > 0
    assert contents(begun) == expected


def test_killed_at_random_moments(spillway, source, out, expected):
    """Each wait is longer than the last, so that the kills cover a whole run on any machine."""
    chance = random.Random(1)
    for _ in range(int(os.environ.get("SPILLWAY_KILLS", "3"))):
        wait = 0.002 * (1 + chance.random())
        while True:
            process = start(spillway, source, out)
            time.sleep(wait := wait * 1.3)
            process.kill()
            assert process.communicate()[1] == ""
            if (out / "config.json").exists():
                found = contents(out)
                unfinished = found.pop(JOURNAL, None)
                assert found == expected
                if not unfinished:
                    break
        shutil.rmtree(out)


@pytest.mark.parametrize("renamed", [False, True])
def test_a_shard_that_was_lost_is_written_again(spillway, begun, expected, renamed):
    (shard,) = begun.glob("*.partial")
    if renamed:
        shard.rename(shard.with_suffix(""))
        os.truncate(shard.with_suffix(""), 5000)
    else:
        shard.unlink()
    assert spillway.json("pack", REPO, begun)["resumed_bytes"] == 0
    assert contents(begun) == expected


def test_settings_and_sources_are_not_mixed(spillway, hub, begun, source):
    before = contents(begun)
    assert "--dense int8" in spillway.refusal("pack", REPO, begun, dense="int4")
    assert "--experts int4 " in spillway.refusal("pack", REPO, begun, experts="int4-rows")
    assert "of hub weights" in spillway.refusal("pack", source, begun)
    hub.files[weight_files(hub)[0]] = hub.files[weight_files(hub)[0]][:-4] + b"new!"
    assert "of hub weights" in spillway.refusal("pack", REPO, begun)
    assert contents(begun) == before


def test_what_was_begun_in_int4_goes_on_only_in_int4(spillway, hub, source, out, tmp_path):
    process = start_and_stall(spillway, hub, out, dense="int4")
    process.kill()
    process.communicate()
    assert '--dense int4"; give those flags to go on' in spillway.refusal("pack", REPO, out)
    assert spillway.json("pack", REPO, out, dense="int4")["resumed_bytes"] > 0
    spillway.json("pack", source, tmp_path / "whole", dense="int4")
    assert contents(out) == contents(tmp_path / "whole")


def test_goes_on_after_the_repository_gains_a_licence(spillway, hub, begun, expected):
    hub.files["LICENSE"] = b"Terms"
    assert spillway.json("pack", REPO, begun)["resumed_bytes"] > 0
    assert contents(begun) == expected | {"LICENSE": b"Terms"}


def test_into_a_folder_named_after_the_owner(spillway, hub, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = Path(f"{REPO}-int4")
    out.mkdir(parents=True)
    spillway.json("pack", REPO, out)
    assert contents(out) == expected


def test_a_broken_tokenizer_is_pointed_out(spillway, source, out, tmp_path):
    broken = shutil.copytree(source, tmp_path / "broken")
    (broken / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1")
    result = spillway.call("pack", broken, out)
    assert result.returncode == 0
    assert "will not be able to chat" in result.stderr
    (broken / "chat_template.jinja").unlink(missing_ok=True)
    (broken / "chat_template.jinja").symlink_to("nowhere")
    result = spillway.call("pack", broken, tmp_path / "other")
    assert result.returncode == 1
    assert "chat_template.jinja" in result.stderr


def test_goes_on_from_the_cache(spillway, hub, begun, expected):
    spillway.output("pull", REPO)
    hub.close()
    assert spillway.json("pack", REPO, begun)["resumed_bytes"] > 0
    assert contents(begun) == expected


def test_a_second_writer_is_refused_and_ctrl_c_stops_the_first(spillway, hub, out, tmp_path):
    process = start_and_stall(spillway, hub, out)
    assert "another `spillway pack`" in spillway.refusal("pack", REPO, out)
    process.send_signal(signal.SIGINT)
    # It restores the signal's default action once it has noticed.
    status = Path(f"/proc/{process.pid}/status")
    wait_until(lambda: not int(status.read_text().split("SigCgt:")[1].split()[0], 16) & 2)
    hub.release.set()
    stderr = process.communicate()[1]
    assert "interrupted" in failure_line(process.returncode, stderr)
    assert not shards(out)
    assert not list((tmp_path / "tmp").iterdir())


def test_nothing_else_is_overwritten(spillway, source, out, tmp_path):
    spillway.json("pack", source, out)
    (tmp_path / "file").write_text("Mine")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    before = contents(source), contents(out)
    for taken in (source, out, tmp_path / "file", tmp_path / "link"):
        assert "already exists" in spillway.refusal("pack", source, taken)
    assert (contents(source), contents(out)) == before
    assert (tmp_path / "file").read_text() == "Mine"


def test_writes_that_fail(spillway, source, out, expected):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = spillway.command("pack", source, out)
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert "cannot write it" in failure_line(result.returncode, result.stderr)
    spillway.json("pack", source, out)
    assert contents(out) == expected


def test_too_little_room_is_found_before_anything_is_written(spillway, tmp_path, out):
    folder = Source.write(tmp_path / "model", "llama").folder
    size = shutil.disk_usage(tmp_path).free + 2**32
    text = json.dumps({"mtp.table": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    with (folder / "hole.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text.encode())
        file.truncate(8 + len(text) + size)
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    index["weight_map"]["mtp.table"] = "hole.safetensors"
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "make room" in spillway.refusal("pack", folder, out)
    assert not contents(out)


def test_a_gguf_is_refused(spillway, tmp_path, out):
    config = configs.llama()
    model = write_gguf(tmp_path / "model.gguf", config, random_weights(config))
    assert "a GGUF cannot be packed" in spillway.refusal("pack", model, out)
    assert not out.exists()
