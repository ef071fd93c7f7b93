"""`--kv int8` on synthetic weights. The conformance suite checks its arithmetic."""

import numpy as np
import pytest

from support import configs
from support.reference import Reference, kl_divergence, random_tokens
from support.safetensors_folder import write_folder
from support.weights import random_weights

CONFIG = configs.qwen3(configs.BY_32, head_dim=128)
TOKENS = random_tokens(configs.BY_32.vocab, 150)


@pytest.fixture(scope="module")
def weights():
    return random_weights(CONFIG)


@pytest.fixture(scope="module")
def model(tmp_path_factory, weights):
    return write_folder(tmp_path_factory.mktemp("int8_kv") / "model", CONFIG, weights)


@pytest.mark.parametrize(("program", "count"), [("spillway", 150), ("on_standin", 20)])
def test_it_rounds_and_stays_close_to_transformers(request, model, weights, program, count):
    spillway, tokens = request.getfixturevalue(program), TOKENS[:count]
    expected = Reference.of_weights(CONFIG, weights).logits(tokens)
    default = kl_divergence(expected, spillway.score(model, tokens).logits).mean()
    int8 = kl_divergence(expected, spillway.score(model, tokens, kv="int8").logits).mean()
    print(f"KL mean {int8:.3g} against {default:.3g}")
    assert default < int8 < 1e-3


def test_same_bits_for_any_threads_and_chunk(spillway, model):
    def bits(**flags):
        return spillway.score(model, TOKENS, kv="int8", device="cpu", **flags).logits.view("u4")

    expected = bits()
    for threads, chunk in [(1, 1), (3, 37)]:
        np.testing.assert_array_equal(bits(threads=threads, prefill_chunk=chunk), expected)


def test_plan_shows_the_smaller_size(spillway, model):
    def size(**flags):
        return spillway.json("plan", model, **flags)["state_bytes_per_token"]

    assert size(kv="int8") == size() * 17 // 32


def test_a_benchmark_runs_on_a_context_of_noise(spillway, model):
    flags = {"depth": 200, "prompt": 2, "generate": 2, "runs": 1}
    assert spillway.json("bench", "speed", model, kv="int8", **flags)["decode_tps"]["median"] > 0


def test_it_is_refused_with_reference(spillway, model):
    line = spillway.refusal("plan", model, kv="int8", reference=True)
    assert "--kv int8 cannot be used with --reference" in line


@pytest.mark.parametrize(
    "config", [configs.glm_moe_dsa(2), configs.deepseek_v4((0,))], ids=["glm", "deepseek"]
)
def test_it_is_refused_for_latent_kv(spillway, tmp_path, config):
    folder = write_folder(tmp_path / "model", config, random_weights(config))
    assert "--kv int8 for a model with latent KV" in spillway.refusal("plan", folder, kv="int8")
