"""`score`, `plan`, `bench speed` and `pull`: their flags and what they print."""

import json
import math
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import torch

TEXT = "The tide comes in.\nIt goes out again, 하루에 두 번.\n"


def test_score_matches_transformers(program, smol, transformers_smol, tmp_path):
    model, tokenizer = transformers_smol
    ids = tokenizer(TEXT, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        expected = model(ids, labels=ids)

    text, out = tmp_path / "text.txt", tmp_path / "out.npy"
    text.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    flags = ["--text", text, "--logits", out, "--reference", "--json"]
    result = json.loads(program.output("score", smol, *flags))
    assert result["tokens"] == ids.shape[1]
    assert result["perplexity"] == pytest.approx(math.exp(expected.loss), rel=1e-3)
    logits = np.load(out)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, expected.logits[0], atol=2e-3)
    assert set(tmp_path.iterdir()) == {text, out}


def test_ids_need_no_tokenizer(program, smol_copy, tmp_path):
    (smol_copy / "tokenizer.json").unlink()
    ids = tmp_path / "ids.txt"
    ids.write_bytes(b"\xef\xbb\xbf504 3575\r\n\t282\r\n")
    assert program.output("score", smol_copy, "--token-ids", ids).startswith("3 tokens, perplexity")
    ids.write_text("504")
    result = json.loads(program.output("score", smol_copy, "--token-ids", ids, "--json"))
    assert result["perplexity"] is None


@pytest.mark.parametrize(
    ("content", "expected"), [(" \n", "no tokens"), ("1,2", '"1,2"'), ("1 49152", "49152")]
)
def test_bad_ids(program, smol, tmp_path, content, expected):
    ids = tmp_path / "ids.txt"
    ids.write_text(content)
    line = program.error(1, "score", smol, "--token-ids", ids)
    assert "ids.txt" in line
    assert expected in line


def test_logits_need_a_regular_file(program, smol, tmp_path):
    ids = tmp_path / "ids.txt"
    ids.write_text("1 2")
    os.mkfifo(tmp_path / "pipe")
    for out in (tmp_path / "pipe", tmp_path / "absent" / "out.npy"):
        assert out.name in program.error(1, "score", smol, "--token-ids", ids, "--logits", out)
    assert (tmp_path / "pipe").is_fifo()


def test_an_interrupted_score_keeps_the_old_logits(program, smol, tmp_path):
    ids, out = tmp_path / "ids.txt", tmp_path / "out.npy"
    ids.write_text("7 " * 8000)
    out.write_text("old")
    command = [program.path, "score", smol, "--token-ids", ids, "--logits", out]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(tmp_path.glob("*.partial")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1
    assert out.read_text() == "old"
    assert set(tmp_path.iterdir()) == {ids, out}


def test_plan_spends_the_budget(program, smol):
    flags = ["--ram", "1G", "--threads", 1, "--context", 100]
    plan = json.loads(program.output("plan", smol, *flags, "--json"))
    assert (plan["threads"], plan["context"], plan["experts"]["count"]) == (1, 100, 0)
    assert plan["memory"].pop("budget") == sum(plan["memory"].values()) == 2**30
    assert "limited by RAM" in program.output("plan", smol, *flags)


def test_bench_speed(program, smol):
    call = ["bench", "speed", smol, "--prompt", 8, "--runs", 2, "--depth", 70]
    result = json.loads(program.output(*call, "--generate", 2, "--json"))
    for name in ("prefill_tps", "decode_tps", "ttft_s"):
        assert 0 < result[name]["min"] <= result[name]["median"] <= result[name]["max"]
    table = program.output(*call, "--generate", 0)
    assert "prefill" in table
    assert "decode" not in table


def test_pull_prints_the_path_of_a_cached_model(program, smol, tmp_path):
    repository = tmp_path / "models--owner--name"
    snapshot = repository / "snapshots" / smol.name
    snapshot.parent.mkdir(parents=True)
    snapshot.symlink_to(smol)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(smol.name)

    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert program.output("pull", "owner/name", env=offline) == f"{snapshot}\n"
    assert program.output("run", "owner/name", "1, 2, 3,", "--raw", "--max-tokens", 2, env=offline)
    assert "owner/other" in program.error(1, "pull", "owner/other", env=offline)
