"""However a job is interrupted or divided, its output is that of an unbroken one."""

import fcntl
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from itertools import zip_longest

import pytest

from support import configs
from support.batches import documents, write_lines
from support.program import failure_line
from support.qwen_text import TEMPLATE, write_text_files
from support.safetensors_folder import write_folder
from support.servers import wait_until
from support.weights import random_weights

KINDS = {
    "labels": {"labels": "yes,no,maybe"},
    "answers": {"temperature": 1, "max_tokens": 20, "think": "off", "stop": "e"},
}
LABELS = KINDS["labels"]
KILLS = int(os.environ.get("SPILLWAY_KILLS", "8"))


@pytest.fixture
def source(tmp_path):
    records = documents(40, 30)
    records[7] = {"id": "no text"}
    return write_lines(tmp_path / "in.jsonl", records)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def begun(spillway, model, source, out):
    """Leaves ten results and half of the next in `out`, and returns all that it should hold."""
    spillway.json("batch", model, source, out, **LABELS)
    whole = out.read_bytes()
    out.write_bytes(b"".join(whole.splitlines(keepends=True)[:11])[:-30])
    return whole


@pytest.mark.parametrize("kind", KINDS)
def test_killed_at_random_moments(spillway, batch, model, tmp_path, out, kind):
    records = documents(50 * KILLS, 30)
    records[7] = {"id": "no text"}
    source = write_lines(tmp_path / "in.jsonl", records)
    batch(source, **KINDS[kind])
    command = spillway.command("batch", model, source, out, prefill_chunk=64, **KINDS[kind])
    size, chance, cut_short = batch.out.stat().st_size, random.Random(0), 0
    for goal in sorted(chance.randrange(size * 3 // 4) for _ in range(KILLS)):
        with subprocess.Popen(command, env=spillway.environment, stderr=subprocess.DEVNULL) as job:
            wait_until(lambda goal=goal: out.exists() and out.stat().st_size >= goal)
            time.sleep(chance.uniform(0, 0.02))
            job.kill()
        cut_short += out.stat().st_size < size
    assert cut_short
    report = spillway.json("batch", model, source, out, **KINDS[kind])
    assert out.read_bytes() == batch.out.read_bytes()
    assert (report["items"], report["errors"]) == (len(records), 1)


def test_a_line_that_was_cut_short_is_done_again(spillway, model, source, out, begun):
    assert spillway.json("batch", model, source, out, **LABELS)["done_before"] == 10
    assert out.read_bytes() == begun
    again = spillway.json("batch", model, source, out, **LABELS)
    assert (again["done_before"], again["passes"], again["errors"]) == (40, 0, 1)
    assert out.read_bytes() == begun


@pytest.mark.parametrize("room", [20, 2000])
def test_a_full_disk(spillway, batch, model, source, out, room):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = spillway.command("batch", model, source, out, **LABELS)
    done = subprocess.run(
        command, env=spillway.environment, capture_output=True, text=True, preexec_fn=limit
    )
    assert "the same command will go on" in failure_line(
        done.returncode, done.stderr.splitlines()[-1]
    )
    batch(source, **LABELS)
    assert set(out.read_bytes().splitlines()) <= set(batch.out.read_bytes().splitlines())
    spillway.json("batch", model, source, out, **LABELS)
    assert out.read_bytes() == batch.out.read_bytes()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"labels": "yes,no"}, "--labels"),
        ({"prompt": "well? {text}"}, "--prompt"),
        ({"system": "be fair"}, "--system"),
        ({"dense": "int8"}, "--dense"),
        ({"kv": "int8"}, "--kv"),
        ({"shard": "1/2"}, "--shard"),
        ({"seed": 1}, "a sampling setting"),
    ],
)
def test_other_settings_are_refused(spillway, model, source, out, begun, change, named):
    before = out.read_bytes()
    line = spillway.refusal("batch", model, source, out, **LABELS | change)
    assert f"{named} has changed" in line
    assert out.read_bytes() == before


def test_other_input_or_weights_are_refused(spillway, model, source, out, begun, tmp_path):
    edited = write_lines(tmp_path / "edited.jsonl", documents(40, 30))
    assert "the input has changed" in spillway.refusal("batch", model, edited, out, **LABELS)
    other = shutil.copytree(model, tmp_path / "other")
    with (other / "model.safetensors").open("r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(bytes(4))
    assert "the model has changed" in spillway.refusal("batch", other, source, out, **LABELS)


def test_it_goes_on_with_copies_and_another_budget(spillway, model, source, out, begun, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy", copy_function=shutil.copy)
    saved_again = tmp_path / "again.jsonl"
    saved_again.write_text(source.read_text(), encoding="utf-8-sig", newline="\r\n")
    spillway.json("batch", copy, saved_again, out, ram="1G", threads=1, **LABELS)
    assert out.read_bytes() == begun


def test_what_is_too_long_does_not_change_with_the_budget(spillway, tmp_path, out):
    config = configs.qwen3(replace(configs.ODD, kv_heads=6, head_dim=64))
    model = write_folder(tmp_path / "model", config, random_weights(config))
    texts = ["short", "1" * 2000, "short"]
    source = write_lines(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    call = ("batch", model, source, out)
    small = f"{spillway.smallest_budget(*call, **LABELS)}M"
    assert "an item may need" in spillway.call(*call, ram=small, **LABELS).stderr
    whole = out.read_bytes()
    assert b"context_length_exceeded" in whole
    for budget in (small, "1G"):
        out.write_bytes(whole.splitlines(keepends=True)[0])
        spillway.json(*call, ram=budget, **LABELS)
        assert out.read_bytes() == whole

    out.unlink()
    assert spillway.json(*call, **LABELS)["errors"] == 0
    out.write_bytes(out.read_bytes().splitlines(keepends=True)[0])
    assert "it needs --ram" in spillway.refusal(*call, ram=small, **LABELS)


def test_it_goes_on_in_its_budget_when_the_process_is_larger(spillway, tmp_path, out):
    config = configs.qwen3(replace(configs.ODD, kv_heads=6, head_dim=64))
    model = write_folder(tmp_path / "model", config, random_weights(config))
    source = write_lines(tmp_path / "in.jsonl", documents(2, 5))
    call = ("batch", model, source, out)
    flags = {"max_tokens": 100_000, "stop": "e", "temperature": 1}
    flags["ram"] = f"{spillway.smallest_budget(*call, **flags)}M"
    assert "an item may need" in spillway.call(*call, **flags).stderr
    whole = out.read_bytes()
    out.write_bytes(whole.splitlines(keepends=True)[0])
    spillway.environment |= {f"PADDING_{i}": "x" * 100_000 for i in range(15)}
    assert spillway.peak_rss_mib(*call, **flags) <= int(flags["ram"][:-1])
    assert out.read_bytes() == whole


def test_the_date_in_a_prompt_is_that_of_the_start(spillway, model, source, out, tmp_path):
    dated = shutil.copytree(model, tmp_path / "dated")
    write_text_files(dated, template="{{ strftime_now('%s') }}" + TEMPLATE)
    spillway.json("batch", dated, source, out, **LABELS)
    whole = out.read_bytes()
    out.write_bytes(whole[:500])
    time.sleep(1)
    spillway.json("batch", dated, source, out, **LABELS)
    assert out.read_bytes() == whole


def test_the_time_in_a_prompt_is_that_of_the_first_zone(spillway, model, source, out, tmp_path):
    dated = shutil.copytree(model, tmp_path / "dated")
    write_text_files(dated, template="{{ strftime_now('%d %H') }}" + TEMPLATE)
    spillway.environment["TZ"] = "KST-9"
    spillway.json("batch", dated, source, out, **LABELS)
    whole = out.read_bytes()
    out.write_bytes(whole[:500])
    spillway.environment["TZ"] = "PST8"
    spillway.json("batch", dated, source, out, **LABELS)
    assert out.read_bytes() == whole


def test_a_file_that_is_not_the_jobs_is_left_alone(spillway, model, source, out, begun, tmp_path):
    def refusal(target):
        before = target.read_bytes()
        line = spillway.refusal("batch", model, source, target, **LABELS)
        assert target.read_bytes() == before
        return line

    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    assert "exists" in refusal(notes)
    assert "would be read as input" in refusal(source)
    with out.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another `spillway batch`" in refusal(out)
    lines = begun.splitlines(keepends=True)
    out.write_bytes(b"".join(lines[:3] + lines[4:]))
    assert "line 4 is not the result that belongs there" in refusal(out)
    (tmp_path / "out.jsonl.job").write_text("{")
    assert "damaged" in refusal(out)


@pytest.mark.parametrize("kind", KINDS)
def test_shards_interleave_to_the_whole(batch, source, kind):
    shards = [batch(source, shard=f"{k}/3", **KINDS[kind]) for k in (1, 2, 3)]
    merged = [result for turn in zip_longest(*shards) for result in turn if result]
    assert merged == batch(source, **KINDS[kind])
    assert batch(source, shard="41/41", **KINDS[kind]) == []


def test_no_text_is_stored(spillway, batch, tmp_path):
    batch([{"text": "a confidential diagnosis"}], prompt="a secret question: {text}", **LABELS)
    written = [*tmp_path.glob("out*"), *spillway.scratch.rglob("*")]
    assert len(written) >= 2
    for path in filter(lambda path: path.is_file(), written):
        assert not any(word in path.read_bytes() for word in (b"confidential", b"secret"))


@pytest.mark.parametrize("flags", [{"labels": "a,b"}, {"max_tokens": 1}], ids=KINDS)
def test_memory_does_not_grow_with_the_items(spillway, model, tmp_path, flags):
    # A short template, and texts that differ only at the end, keep the arithmetic small.
    short = write_text_files(
        shutil.copytree(model, tmp_path / "m"), template="{{ messages[0].content }}"
    )
    peaks = []
    for count in (5_000, 25_000):
        records = [{"id": f"{i:0200}", "text": f"{i % 7}"} for i in range(count)]
        source = write_lines(tmp_path / f"{count}.jsonl", records)
        peaks.append(spillway.peak_rss_mib("batch", short, source, f"{source}.out", **flags))
    assert peaks[1] < peaks[0] + 2
