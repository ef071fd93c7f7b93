"""`--reference` gives transformers' logits on synthetic safetensors checkpoints."""

from dataclasses import replace

import pytest
import torch

from support import configs
from support.reference import Reference, assert_close, assert_matches, perplexity
from support.releases import RELEASES
from support.safetensors_folder import write_folder
from support.weights import cast, random_weights, separate_experts

FAMILIES = {
    "qwen3_5_moe": configs.qwen3_5_moe(),
    "qwen3_5_moe-3-value-heads": configs.qwen3_5_moe(
        replace(configs.ODD, layers=5), value_heads_per_key=3, linear_value_head_dim=18
    ),
    "qwen3_5": configs.qwen3_5(),
    "qwen3_5-2-value-heads-tied": configs.qwen3_5(value_heads_per_key=2, tie_word_embeddings=True),
    "qwen3_moe": configs.qwen3_moe(),
    "qwen3_moe-unnormalised": configs.qwen3_moe(norm_topk_prob=False),
    "qwen3_moe-dense-layers": configs.qwen3_moe(mlp_only_layers=[0, 2]),
    "qwen3": configs.qwen3(),
    "qwen3-yarn": configs.qwen3(rope_scaling=configs.YARN_ROPE),
    "llama": configs.llama(),
    "llama-llama3-rope": configs.llama(rope_scaling=configs.LLAMA3_ROPE, head_dim=24),
    "llama-tied": configs.llama(tie_word_embeddings=True),
    "llama-biases": configs.llama(attention_bias=True, mlp_bias=True),
    "granitemoe": configs.granitemoe(),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_family(spillway, tmp_path, name):
    config = FAMILIES[name]
    weights = random_weights(config)
    if config["model_type"] == "qwen3_moe":  # published with three tensors for each expert
        weights = separate_experts(weights)
    model = write_folder(tmp_path / "model", config, weights)
    assert_matches(spillway, model, Reference(model).expect(), chunks=[1, 2, 7, 64, 512])


@pytest.mark.parametrize("name", FAMILIES)
def test_family_on_the_standin(on_standin, tmp_path, name):
    model = write_folder(tmp_path / "model", FAMILIES[name], random_weights(FAMILIES[name]))
    # A prompt's kernels, and then a generated token's.
    assert_matches(on_standin, model, Reference(model).expect(21), chunks=[20])


def test_every_share_of_the_layers_on_the_standin(on_standin, tmp_path):
    config = configs.qwen3_5_moe(replace(configs.BY_256, experts=16, top_k=2))
    model = write_folder(tmp_path / "model", config, cast(random_weights(config), torch.bfloat16))
    expected = Reference(model).expect(5)
    on_cpu = set()
    for vram in ("66M", "78M", "84M", "94M", "114M"):
        flags = {"vram": vram, "context": 64, "reference": True, "prefill_chunk": 3}
        on_cpu.add(on_standin.json("plan", model, device="cuda", **flags)["cpu_layers"])
        assert_close(on_standin.score(model, expected.tokens, **flags).logits, expected.logits)
    assert len(on_cpu) >= 4
    assert {0, 4} <= on_cpu


@pytest.mark.parametrize("name", ["qwen3_5_moe", "llama-llama3-rope"])
def test_long_prompt(spillway, tmp_path, name):
    model = write_folder(tmp_path / "model", FAMILIES[name], random_weights(FAMILIES[name]))
    assert_matches(spillway, model, Reference(model).expect(1153), chunks=[1, 301, 2048])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("experts", ["fused", "separate"])
@pytest.mark.parametrize("name", ["qwen3_5_moe", "qwen3_moe"])
def test_sharded(spillway, tmp_path, name, experts, dtype):
    weights = cast(random_weights(FAMILIES[name]), dtype)
    if experts == "separate":
        weights = separate_experts(weights)
    model = write_folder(tmp_path / "model", FAMILIES[name], weights, shards=4)
    assert_matches(spillway, model, Reference(model).expect(), chunks=[1, 32])


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("family", [configs.qwen3_5_moe, configs.qwen3_5, configs.qwen3_moe])
def test_quantised_release(spillway, tmp_path, family, release):
    config = family(configs.BY_16)
    published, stored, values = RELEASES[release].encode(config, random_weights(config))
    model = write_folder(tmp_path / "model", published, stored, shards=5)
    assert_matches(spillway, model, Reference.of_weights(config, values).expect(), chunks=[1, 32])


@pytest.mark.parametrize("release", RELEASES)
def test_quantised_release_on_the_standin(on_standin, tmp_path, release):
    config = configs.qwen3_5_moe(configs.BY_16)
    published, stored, values = RELEASES[release].encode(config, random_weights(config))
    model = write_folder(tmp_path / "model", published, stored, shards=5)
    assert_matches(on_standin, model, Reference.of_weights(config, values).expect(7), chunks=[6])


def test_perplexity_is_of_each_next_token(spillway, tmp_path):
    config = FAMILIES["granitemoe"]
    model = write_folder(tmp_path / "model", config, random_weights(config))
    expected = Reference(model).expect()
    score = spillway.score(model, expected.tokens, reference=True, prefill_chunk=16)
    assert score.tokens == len(expected.tokens)
    assert score.perplexity == pytest.approx(perplexity(expected.logits, expected.tokens), rel=1e-4)
