"""Draft heads compute what PyTorch does, and drafts change no bit of any family's logits."""

import json
import subprocess

import numpy as np
import pytest
import torch
from transformers.models.glm_moe_dsa.modeling_glm_moe_dsa import GlmMoeDsaIndexer

from support import configs
from support.draft_heads import draft_logits
from support.gguf_file import write_gguf
from support.reference import assert_close, random_tokens, relative_error
from support.releases import DEEPSEEK_RELEASES, GLM_RELEASES, RELEASES
from support.safetensors_folder import write_folder
from support.sparse_gguf import write_sparse_gguf
from support.weights import random_weights

WITH_HEADS = {
    "qwen3_5_moe": configs.qwen3_5_moe(),
    "qwen3_5": configs.qwen3_5(),
    "glm": configs.glm_moe_dsa(4),
    "deepseek": configs.deepseek_v4(),
}
FAMILIES = WITH_HEADS | {
    "deepseek-0731": configs.deepseek_v4(dspark=True),
    "granitemoe": configs.granitemoe(),
    "llama": configs.llama(),
    "qwen3": configs.qwen3(),
    "qwen3_moe": configs.qwen3_moe(),
}
# Longer than the window and the indexer's top-k.
PROMPT, FOLLOWING = random_tokens(331, 37), random_tokens(331, 4, seed=1)


@pytest.fixture
def probe(build_dir, spillway):
    def call(model, prompt=PROMPT, warning="", **case):
        done = subprocess.run(
            [build_dir / "tests" / "draft_probe"],
            input=json.dumps({"model": str(model), "prompt": prompt, **case}),
            env=spillway.environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stderr
        *log, result = done.stdout.splitlines()
        assert warning in "".join(log)
        return json.loads(result)

    return call


def head_logits(probe, model, **case):
    return np.array(probe(model, following=FOLLOWING, reference=True, **case))


@pytest.mark.parametrize("name", WITH_HEADS)
def test_head(probe, tmp_path, name):
    config = WITH_HEADS[name]
    weights = random_weights(config)
    model = write_folder(tmp_path / "model", config, weights)
    expected = draft_logits(config, weights, PROMPT, FOLLOWING)
    for chunk in (1, 7, 64):
        assert_close(head_logits(probe, model, chunk=chunk), expected)
    assert_close(head_logits(probe, model, gpu=True), expected)


@pytest.mark.parametrize("name", ["qwen3_5_moe", "glm"])
def test_head_in_a_gguf(probe, tmp_path, name):
    config, path = WITH_HEADS[name], tmp_path / "model.gguf"
    weights = random_weights(config)
    if name == "glm":
        write_sparse_gguf(path, config, weights)
    else:
        write_gguf(path, config, weights, mtp=True)
    assert_close(head_logits(probe, path), draft_logits(config, weights, PROMPT, FOLLOWING))


@pytest.mark.parametrize(
    ("config", "release"),
    [
        (configs.qwen3_5_moe(configs.BY_16), RELEASES["nvfp4-modelopt"]),
        (configs.glm_moe_dsa(2, **configs.GLM_HEADS), GLM_RELEASES["colibri-64"]),
        (configs.deepseek_v4((0, 4), **configs.DEEPSEEK_HEADS), DEEPSEEK_RELEASES["fp4"]),
    ],
    ids=["qwen-nvfp4", "glm-colibri", "deepseek-fp4"],
)
def test_head_as_released(probe, tmp_path, config, release):
    published, stored, values = release.encode(config, random_weights(config))
    model = write_folder(tmp_path / "model", published, stored)
    expected = draft_logits(config, values, PROMPT, FOLLOWING)
    assert_close(head_logits(probe, model), expected)
    others = [330, 41, 200]
    some = head_logits(probe, model, leading=37, others=others)
    assert_close(some, expected[:, [*range(37), *others]])


def test_head_keeps_eight_bits(probe, spillway, tmp_path):
    """The model's own matrices hold values that four bits keep, so any error is the head's."""
    config = configs.qwen3_5(configs.BY_256)
    weights = random_weights(config)
    for name, tensor in weights.items():
        if tensor.ndim == 2 and not name.startswith("mtp."):
            weights[name] = tensor.sign() * tensor.shape[1] ** -0.5
    model = write_folder(tmp_path / "model", config, weights)
    packed = tmp_path / "packed"
    spillway.output("pack", model, packed, dense="int4")
    expected = head_logits(probe, model)
    for actual in (head_logits(probe, model, int4=True), head_logits(probe, packed)):
        assert 1e-4 < relative_error(actual, expected).mean() < 0.04


def test_glm_head_without_an_indexer_attends_to_the_latest_tokens(probe, tmp_path, monkeypatch):
    config = WITH_HEADS["glm"]
    weights = random_weights(config)
    stored = {name: w for name, w in weights.items() if "layers.4.self_attn.indexer" not in name}
    model = write_folder(tmp_path / "model", config, stored)
    choose = GlmMoeDsaIndexer.forward

    def latest_in_the_head(indexer, *arguments, **options):
        chosen = choose(indexer, *arguments, **options)
        if indexer.config.num_hidden_layers > 1:
            return chosen
        _, tokens, top_k = chosen.shape
        latest = torch.arange(tokens)[:, None] - torch.arange(top_k)
        return latest.clamp(min=0)[None].to(chosen.dtype)

    monkeypatch.setattr(GlmMoeDsaIndexer, "forward", latest_in_the_head)
    assert_close(head_logits(probe, model), draft_logits(config, weights, PROMPT, FOLLOWING))


def test_a_broken_head_is_left_out(probe, tmp_path):
    config = WITH_HEADS["qwen3_5"]
    weights = random_weights(config)
    del weights["mtp.norm.weight"]
    model = write_folder(tmp_path / "model", config, weights)
    assert probe(model, depth=2, tokens=8, warning="mtp.norm.weight")["identical"]


@pytest.mark.parametrize("name", FAMILIES)
def test_partial_acceptance_changes_no_bit(probe, tmp_path, name):
    """Every count of right guesses at every depth, across a page and the compressors' blocks."""
    config = FAMILIES[name]
    model = write_folder(tmp_path / "model", config, random_weights(config))
    prompt = random_tokens(331, 123)
    for depth in range(1, 15):
        right = [*range(depth + 1)]
        result = probe(model, prompt, depth=depth, right=right)
        steps = len(right) + 1  # the last one ends the answer
        assert result == {"identical": True, "drafted": depth * steps, "accepted": sum(right)}


@pytest.mark.parametrize("name", FAMILIES)
def test_greedy_answer_is_the_same(probe, tmp_path, name):
    config = FAMILIES[name]
    model = write_folder(tmp_path / "model", config, random_weights(config))
    result = probe(model, random_tokens(331, 200), depth=3, tokens=80)
    assert result["identical"]
    assert result["drafted"] > 40
