"""`bench synth` as a user runs it. Even one layer comes with the whole vocabulary, so few do."""

import json
import resource
import signal
import subprocess
import time
import zlib

import numpy as np
import pytest
from safetensors import safe_open

from support import llama_cpp
from support.program import failure_line

MODEL = "qwen3.6-35b-a3b"
TOKENS = np.random.default_rng(0).integers(248320, size=16).tolist()


def synthesize_and_score(spillway, out, **flags):
    report = json.loads(spillway.output("bench", "synth", MODEL, out, json=True, **flags))
    assert report["bytes"] == sum(f.stat().st_size for f in out.parent.rglob("*") if f.is_file())
    logits = spillway.score(out, TOKENS).logits
    assert np.allclose(logits.std(axis=1), 1, atol=0.2)
    return logits


def test_nvfp4(spillway, tmp_path):
    synthesize_and_score(spillway, tmp_path / "model", encoding="nvfp4", layers=1)
    with safe_open(tmp_path / "model" / "model-00001-of-00001.safetensors", "np") as shard:
        name = "model.language_model.layers.0.mlp.experts.{}.up_proj.weight"
        experts = [shard.get_tensor(name.format(i)).tobytes() for i in range(256)]
    assert len({expert[:64] for expert in experts}) == 256
    assert len(zlib.compress(experts[0])) > 0.99 * len(experts[0])


def test_gguf_means_the_same_to_llama_cpp(spillway, tmp_path):
    path = tmp_path / "model.gguf"
    # llama.cpp aborts on a model with no attention, which the fourth layer is the first to have.
    logits = synthesize_and_score(spillway, path, encoding="q4_k_m", layers=4)
    expected = llama_cpp.logits(path, TOKENS)
    assert np.linalg.norm(logits - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("encoding", ["q4_k_m", "nvfp4"])
def test_qwens_mtp_head_drafts(spillway, tmp_path, encoding):
    out = tmp_path / "model"
    spillway.output(
        "bench",
        "synth",
        MODEL,
        out,
        encoding=encoding,
        layers=1,
        experts=8,
        mtp=True,
        sparse_all=True,
    )
    report = spillway.json(
        "bench", "speed", out, prompt=0, generate=4, runs=1, draft=3, acceptance=1
    )
    assert report["draft"]["tokens_per_pass"] == 4


def test_ctrl_c_leaves_nothing(spillway, tmp_path):
    command = spillway.command("bench", "synth", MODEL, tmp_path / "out", layers=1)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        assert "Ctrl-C" in failure_line(process.wait(), process.stderr.read())
    assert not any(tmp_path.iterdir())


def test_a_failed_write_leaves_nothing(spillway, tmp_path):
    result = subprocess.run(
        spillway.command("bench", "synth", MODEL, tmp_path / "out", layers=1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**25, 2**25)),
        restore_signals=False,  # SIGXFSZ stays ignored, so that the write fails instead
        capture_output=True,
        text=True,
    )
    assert "out: cannot write it (File too large)" in failure_line(result.returncode, result.stderr)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("qwen out", f"{MODEL}, qwen3.6-27b"),
        (f"{MODEL} out --encoding int3", "bf16, fp8, nvfp4, q4_k_m, q8_0"),
        (f"{MODEL} out --layers 41", "has 40 layers"),
        (f"{MODEL} out --layers 0", "has 40 layers"),
        (f"{MODEL} out --skip 40", "has 40 layers"),
        (f"{MODEL} out --skip 36 --layers 5", "from 1 to 4"),
        (f"{MODEL} out --experts 7", "takes 8 of 256"),
        (f"{MODEL} out --experts 257", "takes 8 of 256"),
        ("qwen3.6-27b out --experts 8", "has no experts"),
        ("glm-5.2 out --layers 1 --mtp", "leave out --mtp"),
        ("glm-5.2 out --skip 5", "give --skip 2"),
        ("glm-5.2 out.gguf --encoding q4_k_xl", "is a folder"),
        (f"{MODEL} out --encoding q8_0 --packed", "cannot be packed"),
        (f"{MODEL} out.gguf", "--encoding"),
        (MODEL, "OUT"),
    ],
)
def test_wrong_calls(spillway, tmp_path, call, expected):
    command = spillway.command("bench", "synth", *call.split())
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert expected in result.stderr
    assert not any(tmp_path.iterdir())
