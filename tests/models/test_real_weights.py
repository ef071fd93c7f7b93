"""Published models on real text."""

import os

import pytest

from support import llama_cpp
from support.granite import GRANITE, PASSAGE, passage_tokens, write_first_layers
from support.reference import Reference, assert_close, kl_divergence, perplexity

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Quantising and running all of Granite's 24 layers takes llama.cpp minutes.
GGUF_LAYERS = int(os.environ.get("SPILLWAY_GRANITE_LAYERS", "4"))


def assert_perplexity(score, tokens, logits):
    expected = perplexity(logits, tokens)
    print(f"perplexity {score.perplexity:.4f} against {expected:.4f}")
    assert score.tokens == len(tokens)
    assert score.perplexity == pytest.approx(expected, rel=0.01)


def test_dense_model(spillway, hub_model):
    folder = hub_model(SMOLLM)
    tokens = passage_tokens(folder)
    expected = Reference(folder).logits(tokens)
    score = spillway.score(folder, text=PASSAGE)
    assert_perplexity(score, tokens, expected)
    assert_close(spillway.score(folder, tokens[:100], reference=True).logits, expected[:100])


def test_moe_model_streamed_from_disk(spillway, hub_model):
    folder = hub_model(GRANITE)
    tokens = passage_tokens(folder)
    expected = Reference(folder).logits(tokens)
    score = spillway.score(folder, text=PASSAGE, ram="1G", prefill_chunk=256)
    assert_perplexity(score, tokens, expected)
    assert score.experts["bytes_read"] > (folder / "model.safetensors").stat().st_size


def test_moe_model_answers_within_its_smallest_budget(spillway, hub_model):
    call = ("run", hub_model(GRANITE), "What is the capital of France?")
    budget = spillway.smallest_budget(*call)
    flags = {"ram": f"{budget}M", "top_k": 1, "max_tokens": 12}
    assert "Paris" in spillway.output(*call, **flags)
    assert spillway.peak_rss_mib(*call, **flags) <= budget


def test_q4_k_m_is_no_further_from_the_reference_than_llama_cpp(spillway, hub_model, tmp_path):
    folder = hub_model(GRANITE)
    source = write_first_layers(tmp_path / "bf16.gguf", folder, GGUF_LAYERS)
    path = llama_cpp.quantize(source, tmp_path / "model.gguf", "Q4_K_M")
    source.unlink()

    tokens = passage_tokens(folder)
    expected = spillway.score(path, tokens, reference=True).logits
    theirs = kl_divergence(expected, llama_cpp.logits(path, tokens)).mean()
    ours = kl_divergence(expected, spillway.score(path, text=PASSAGE).logits).mean()
    print(f"KL mean {ours:.3g} against {theirs:.3g}")
    assert theirs < 0.02, "llama.cpp disagrees with the reference, so it is no yardstick"
    assert ours <= 1.2 * theirs
