"""A tensor that no layer reads is an error, unless it is known to leave a text's logits alone."""

import numpy as np
import pytest
import torch

from support import configs
from support.gguf_file import write_gguf
from support.releases import RELEASES
from support.safetensors_folder import write_folder
from support.sparse_gguf import write_sparse_gguf
from support.weights import random_weights, separate_experts

LLAMA, MOE, HYBRID = configs.llama(), configs.qwen3_moe(), configs.qwen3_5_moe()
GLM, DEEPSEEK = configs.glm_moe_dsa(4), configs.deepseek_v4((0, 4))
TOKENS = [5, 6, 7, 8]


def with_extras(folder, config, names):
    extras = {name: torch.ones(4) for name in names}
    return write_folder(folder, config, random_weights(config) | extras, shards=2)


def assert_unread(spillway, model, name):
    line = spillway.refusal("score", model, token_ids=spillway.token_file(TOKENS))
    assert f'no layer reads tensor "{name}' in line
    assert "download" not in line
    return line


@pytest.mark.parametrize(
    ("config", "name"),
    [
        pytest.param(config, name, id=name)
        for config, name in [
            (LLAMA, "model.layers.1.self_attn.q_norm.weight"),
            (LLAMA, "model.layers.1.input_layernorm.bias"),
            (LLAMA, "model.layers.0.self_attn.q_proj.lora_A.weight"),
            (LLAMA, "model.layers.0.mlp.down_proj.weight_scale"),
            (LLAMA, "score.weight"),
            (MOE, "model.layers.2.mlp.gate.bias"),
            (MOE, "model.layers.2.mlp.experts.down_proj_bias"),
            (HYBRID, "model.language_model.layers.0.linear_attn.conv1d.bias"),
            (GLM, "model.layers.0.self_attn.indexer.q_norm.weight"),
            (DEEPSEEK, "layers.0.attn.compressor.ape"),
        ]
    ],
)
def test_stray_tensor(spillway, tmp_path, config, name):
    assert_unread(spillway, with_extras(tmp_path / "model", config, [name]), name)


def test_stray_tensor_in_a_gguf(spillway, tmp_path):
    name = "blk.1.attn_sinks.weight"
    extras = {name: torch.ones(6)}
    path = write_gguf(tmp_path / "model.gguf", MOE, random_weights(MOE), extras=extras, split=11)
    line = assert_unread(spillway, path, name)
    assert max(tmp_path.glob("*.gguf")).name in line


@pytest.mark.parametrize("config", [LLAMA, GLM], ids=["llama", "glm"])
def test_config_that_counts_too_few_layers(spillway, tmp_path, config):
    model = write_folder(tmp_path / "m", config | {"num_hidden_layers": 3}, random_weights(config))
    assert " more, so " in assert_unread(spillway, model, "model.layers.3.")


def test_pack_refuses_it_too(spillway, tmp_path):
    model = with_extras(tmp_path / "model", LLAMA, ["score.weight"])
    assert "score.weight" in spillway.refusal("pack", model, tmp_path / "packed")
    assert not (tmp_path / "packed").exists()


def test_scale_of_an_expert_that_is_not_quantised(spillway, tmp_path):
    config = configs.qwen3_moe(configs.BY_16)
    weights = random_weights(config)
    published, stored, _ = RELEASES["fp8-block-f32"].encode(config, weights)
    name = "model.layers.3.mlp.experts.10.up_proj.weight"
    stored[name] = separate_experts(weights)[name]
    assert_unread(
        spillway, write_folder(tmp_path / "model", published, stored), f"{name}_scale_inv"
    )


SPARE = {
    "llama": (
        LLAMA,
        [
            "model.layers.0.self_attn.rotary_emb.inv_freq",
            "model.layers.0.self_attn.k_scale",
            "model.layers.0.self_attn.v_proj.v_scale",
            "model.layers.0.mlp.up_proj.input_scale",
            "model.layers.0.mlp.experts.down_proj_activation_scale",
            "model.layers.0.self_attn.prob_output_scale",
            "model.layers.0.mlp.up_proj.input_global_scale",
            "model.layers.0.mlp.up_proj.weight_shape",
            "model.vision_tower.post_layernorm.weight",
            "model.mm_projector.0.weight",
        ],
    ),
    "qwen": (HYBRID, ["visual.pos_embed.weight", "model.language_model.visual.pos_embed.weight"]),
    "glm": (
        GLM,
        ["model.layers.3.self_attn.indexer.wk.weight", "model.layers.4.embed_tokens.weight"],
    ),
    "deepseek": (
        DEEPSEEK,
        ["layers.0.ffn.gate.bias", "layers.1.ffn.gate.bias_vl", "aligner.w1.weight", "image_pad"],
    ),
}


@pytest.mark.parametrize("name", SPARE)
def test_spare_tensors_change_nothing(spillway, tmp_path, name):
    config, names = SPARE[name]
    plain = spillway.score(with_extras(tmp_path / "plain", config, []), TOKENS).logits
    model = with_extras(tmp_path / "model", config, names)
    np.testing.assert_array_equal(spillway.score(model, TOKENS).logits, plain)


def test_a_tied_heads_copy_changes_nothing(spillway, tmp_path):
    config = configs.llama(tie_word_embeddings=True)
    weights = random_weights(config)
    copy = {"lm_head.weight": weights["model.embed_tokens.weight"].clone()}
    plain = spillway.score(write_folder(tmp_path / "plain", config, weights), TOKENS).logits
    model = write_folder(tmp_path / "model", config, weights | copy)
    np.testing.assert_array_equal(spillway.score(model, TOKENS).logits, plain)


def test_glms_whole_kv_b_beside_its_parts_changes_nothing(spillway, tmp_path):
    weights = random_weights(GLM)
    whole = {"blk.0.attn_kv_b.weight": weights["model.layers.0.self_attn.kv_b_proj.weight"]}
    plain, _ = write_sparse_gguf(tmp_path / "plain.gguf", GLM, weights)
    model, _ = write_sparse_gguf(tmp_path / "model.gguf", GLM, weights, extras=whole)
    expected = spillway.score(plain, TOKENS).logits
    np.testing.assert_array_equal(spillway.score(model, TOKENS).logits, expected)
