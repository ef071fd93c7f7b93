"""Two layers of the real default model, as llama-quantize writes them with an importance matrix.

scripts/presets_check.py runs every preset on the whole model, which takes about an hour.
"""

import numpy as np
import pytest

from support import llama_cpp
from support.gguf_file import encodings
from support.granite import GRANITE, PASSAGE, passage_tokens, write_first_layers
from support.reference import kl_divergence, perplexity

# These take minutes for a layer of experts, so each gets one small matrix.
SLOW_TYPES = {
    "0.attn_k": "IQ1_S",
    "1.attn_k": "IQ1_M",
    "0.attn_v": "IQ2_XS",
    "1.attn_v": "IQ3_S",
    "0.attn_q": "TQ1_0",
    "1.attn_q": "TQ2_0",
    "1.attn_output": "IQ4_NL",
    "0.attn_output": "Q1_0",
}
# A preset, and the types to ask for beside its own.
CASES = {
    "Q4_0": {"0.ffn_down_exps": "Q4_1"},
    "Q5_0": {"0.ffn_down_exps": "Q5_1"} | SLOW_TYPES,
}


@pytest.fixture(scope="module")
def original(hub_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("presets")
    path = write_first_layers(folder / "bf16.gguf", hub_model(GRANITE), layers=2)
    return path, llama_cpp.importance_matrix(path, PASSAGE, folder / "imatrix.gguf")


@pytest.mark.parametrize("preset", CASES)
def test_preset(spillway, hub_model, original, tmp_path, preset):
    source, imatrix = original
    flags = ["--imatrix", imatrix, "--token-embedding-type", "q8_0"]
    for tensor, kind in CASES[preset].items():
        flags += ["--tensor-type", f"blk.{tensor}={kind.lower()}"]
    path = llama_cpp.quantize(source, tmp_path / "model.gguf", preset, *flags)
    assert {preset, *CASES[preset].values()} <= set(encodings(path).values())

    tokens = passage_tokens(hub_model(GRANITE))[:128]
    theirs = llama_cpp.logits(path, tokens)
    ours = spillway.score(path, tokens).logits
    exact = spillway.score(path, tokens, reference=True).logits
    assert kl_divergence(exact, theirs).mean() < 0.02
    # Two layers are so sure of most tokens that three decide the mean KL divergence, by chance.
    assert np.mean((ours - exact) ** 2) <= 1.2 * np.mean((theirs - exact) ** 2)
    # The perplexities agree within three standard errors of llama.cpp's own rounding.
    noise = np.sqrt(2 * np.mean((theirs - exact) ** 2) / len(tokens))
    assert abs(np.log(perplexity(ours, tokens) / perplexity(theirs, tokens))) < 3 * noise
