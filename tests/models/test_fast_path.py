"""Without `--reference`, rounding costs no more than in llama.cpp. Weights are synthetic."""

import numpy as np
import pytest

from support import configs, llama_cpp
from support.reference import Reference, kl_divergence, random_tokens
from support.releases import RELEASES
from support.safetensors_folder import write_folder
from support.weights import random_weights

TOKENS = 1000


def test_no_further_from_transformers_than_llama_cpp(spillway, quantised_gguf):
    assert_no_further_than_llama_cpp(spillway, *quantised_gguf, TOKENS)


def test_nor_on_the_standin(on_standin, quantised_gguf):
    assert_no_further_than_llama_cpp(on_standin, *quantised_gguf, 33, prefill_chunk=32)


def assert_no_further_than_llama_cpp(spillway, path, reference, count, **flags):
    tokens = random_tokens(configs.ODD.vocab, count)
    expected = reference.logits(tokens)
    theirs = kl_divergence(expected, llama_cpp.logits(path, tokens))
    ours = kl_divergence(expected, spillway.score(path, tokens, **flags).logits)
    print(f"KL mean {ours.mean():.3g} against {theirs.mean():.3g}", end=", ")
    print(f"median {np.median(ours):.3g} against {np.median(theirs):.3g}")
    assert theirs.mean() < 0.05, "llama.cpp disagrees with the reference, so it is no yardstick"
    assert np.median(ours) <= 1.2 * np.median(theirs)
    assert ours.mean() <= 1.2 * theirs.mean()


@pytest.mark.parametrize("release", RELEASES)
def test_costs_far_less_than_the_release_did(spillway, tmp_path, release):
    """llama.cpp reads no safetensors, so the yardstick is what quantising the weights cost."""
    config = configs.qwen3_5_moe(configs.BY_16)
    weights = random_weights(config)
    published, stored, values = RELEASES[release].encode(config, weights)
    tokens = random_tokens(configs.BY_16.vocab, 512)
    expected = Reference.of_weights(config, values).logits(tokens)
    quantising = kl_divergence(Reference.of_weights(config, weights).logits(tokens), expected)
    model = write_folder(tmp_path / "model", published, stored)
    ours = kl_divergence(expected, spillway.score(model, tokens).logits)
    print(f"KL mean {ours.mean():.3g} against {quantising.mean():.3g}")
    assert ours.mean() < quantising.mean() / 4
    assert np.median(ours) < 1e-3
