"""Without `--reference`, DeepSeek rounds what it was trained to round. Weights are synthetic.

They are F32, so that rounding is all that parts the engine from transformers. A model is one layer:
a value on the edge between two steps may go either way, and further layers would multiply that.
"""

from functools import partial

import numpy as np
import pytest
import torch

from support import configs
from support import trained_rounding as rounding
from support.reference import random_tokens, relative_error
from support.safetensors_folder import write_folder
from support.sparse_reference import SparseReference
from support.weights import random_weights

TOKENS = random_tokens(331, 270)


def same(x):
    return x


def indexer(both):
    return {"query": both, "key": both}


ENTRY_MISTAKES = {
    "no FP8": {"plain": same},
    "no BF16": {"rotary": same},
    "FP8 for the rotary dims": {"rotary": partial(rounding.fp8, group=16)},
    "FP8 in groups of 128": {"plain": partial(rounding.fp8, group=128)},
    "FP8 with exact scales": {"plain": partial(rounding.fp8, scaling=same)},
}
INDEX_MISTAKES = {
    "no FP4 for queries": {"query": rounding.hadamard},
    "no FP4 for keys": {"key": rounding.hadamard},
    "no Hadamard": indexer(rounding.fp4),
    "FP4 in groups of 128": indexer(lambda x: rounding.fp4(rounding.hadamard(x), group=128)),
    "FP4 with exact scales": indexer(lambda x: rounding.fp4(rounding.hadamard(x), scaling=same)),
}


def test_the_numpy_version_rounds_as_torch_does():
    x = torch.arange(-448, 448, 2.0**-11, dtype=torch.float32)
    wide = x.double().numpy()
    assert np.array_equal(rounding.nearest(wide, 3, -6), x.to(torch.float8_e4m3fn).double().numpy())
    assert np.array_equal(rounding.bf16(wide), x.bfloat16().double().numpy())
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -6])
    assert rounding.fp4(ties, group=8).tolist() == [0, 1, 1, 2, 2, 4, 4, -6]


def one_layer(folder, ratio):
    # With a short window, compressed entries are most of what a token sees.
    config = configs.deepseek_v4([ratio], head_dim=144, index_head_dim=128, sliding_window=5)
    weights = random_weights(config)
    # The size of a group shows only where one is far smaller than the next, and yet counts as much.
    for name in {"layers.0.attn.kv_norm.weight", "layers.0.attn.compressor.norm.weight"} & {
        *weights
    }:
        weights[name][64:128] /= 2**13
    weights["layers.0.attn.wo_a.weight"].unflatten(1, (-1, 144))[..., 64:128] *= 2**13
    return write_folder(folder / "model", config, weights)


def distance(monkeypatch, reference, logits, **mistake):
    """What nine tokens in ten stay under."""
    with monkeypatch.context() as patch:
        rounding.apply(patch, reference, **mistake)
        return np.quantile(relative_error(logits, reference.logits(TOKENS[: len(logits)])), 0.9)


@pytest.mark.parametrize("ratio", [0, 4, 128])
def test_rounds_as_the_numpy_version(on_sse2, monkeypatch, tmp_path, ratio):
    model = one_layer(tmp_path, ratio)
    reference = SparseReference(model)
    logits = on_sse2.score(model, TOKENS, prefill_chunk=37).logits
    right = distance(monkeypatch, reference, logits)
    print(
        f"{right:.2g}, unrounded {np.median(relative_error(logits, reference.logits(TOKENS))):.2g}"
    )
    assert right < 2e-5
    for name, mistake in (ENTRY_MISTAKES | (INDEX_MISTAKES if ratio == 4 else {})).items():
        assert distance(monkeypatch, reference, logits, **mistake) > 2e-4, name


def test_16_bit_attention_keeps_the_small_group(spillway, monkeypatch, tmp_path):
    assert_adds_little(spillway, monkeypatch, tmp_path)


def test_on_the_standin(on_standin, monkeypatch, tmp_path):
    assert_adds_little(on_standin, monkeypatch, tmp_path)


def assert_adds_little(spillway, monkeypatch, folder):
    model = one_layer(folder, ratio=4)
    reference = SparseReference(model)
    logits = spillway.score(model, TOKENS[:60], prefill_chunk=59).logits
    unrounded = np.median(relative_error(logits, reference.logits(TOKENS[:60])))
    assert distance(monkeypatch, reference, logits) < unrounded / 10
