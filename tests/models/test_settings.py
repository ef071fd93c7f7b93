"""A setting that changes the maths in transformers or llama.cpp is obeyed or refused."""

import copy
import json

import pytest

from support import configs, llama_cpp
from support.gguf_file import write_gguf
from support.reference import Reference, assert_close, random_tokens, relative_error
from support.safetensors_folder import write_folder
from support.sparse_gguf import write_sparse_gguf
from support.weights import random_weights

LLAMA, QWEN3, HYBRID = configs.llama(), configs.qwen3(), configs.qwen3_5_moe()
GLM, DEEPSEEK = configs.glm_moe_dsa(2), configs.deepseek_v4((0, 4))
YARN = configs.qwen3(rope_scaling=configs.YARN_ROPE)
TOKENS = random_tokens(331, 40)


def write(tmp_path, config, keys, name="model.gguf"):
    sparse = config["model_type"] in ("glm_moe_dsa", "deepseek_v4")
    path = tmp_path / name
    (write_sparse_gguf if sparse else write_gguf)(path, config, random_weights(config), keys=keys)
    return path


def with_text(config, changes):
    if "text_config" in config:
        return config | {"text_config": config["text_config"] | changes}
    return config | changes


def refusal(spillway, model):
    """Without the file's name, which holds the test's."""
    line = spillway.refusal("score", model, token_ids=spillway.token_file([1, 2, 3]))
    assert str(model) in line
    assert "download" not in line
    return line.replace(str(model), "")


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        pytest.param(config, keys, id=str(keys))
        for config, keys in [
            (QWEN3, {"rope.scaling.factor": 4.0}),
            (LLAMA, {"rope.scale_linear": 4.0}),
            (LLAMA, {"rope.scale_linear": 4.0, "rope.scaling.factor": 2.0}),
            (QWEN3, {"rope.scaling.attn_factor": 1.3}),
            (HYBRID, {"rope.scaling.attn_factor": 1.5}),
            (YARN, {"rope.scaling.attn_factor": 0.8}),
            (YARN, {"rope.scaling.type": "none"}),
            (YARN, {"rope.scaling.factor": 0.0}),
        ]
    ],
)
def test_key_is_obeyed_as_in_llama_cpp(spillway, tmp_path, config, keys):
    path, plain = write(tmp_path, config, keys), write(tmp_path, config, {}, "plain.gguf")
    logits = spillway.score(path, TOKENS, reference=True).logits
    assert_close(logits, llama_cpp.logits(path, TOKENS, exact=True))
    assert relative_error(logits, spillway.score(plain, TOKENS, reference=True).logits).max() > 0.01


def test_yarn_attn_factor_multiplies(spillway, tmp_path):
    """In these families llama.cpp applies only the key without "yarn_", which is the reference."""
    ours = write(tmp_path, YARN, {"rope.scaling.yarn_attn_factor": 0.8})
    theirs = write(tmp_path, YARN, {"rope.scaling.attn_factor": 0.8}, "theirs.gguf")
    expected = llama_cpp.logits(theirs, TOKENS, exact=True)
    assert_close(spillway.score(ours, TOKENS, reference=True).logits, expected)


def without_partial_factor():
    config = copy.deepcopy(HYBRID)
    del config["text_config"]["partial_rotary_factor"]
    del config["text_config"]["rope_parameters"]["partial_rotary_factor"]
    return config


def compressed(**settings):
    weights = {"num_bits": 8, "type": "float", "symmetric": True}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        "sparsity_config": {},
        "transform_config": {},
        "moe_sparsity_config": None,
    }
    return {"quantization_config": quantization | settings}


def transforms(*locations):
    uses = [{"targets": ["Linear"], "location": location} for location in locations]
    return {"config_groups": {"R1": {"type": "hadamard", "apply": uses}}}


OBEYED = {
    "attention_factor": configs.qwen3(rope_scaling=configs.YARN_ROPE | {"attention_factor": 0.8}),
    "original-context-at-the-top": YARN | {"original_max_position_embeddings": 64},
    "factor-of-the-default-type": configs.qwen3(rope_scaling={"type": "default", "factor": 4.0}),
    "partial_rotary_factor-absent": without_partial_factor(),
}


@pytest.mark.parametrize("name", OBEYED)
def test_setting_is_obeyed_as_in_transformers(spillway, tmp_path, name):
    model = write_folder(tmp_path / "model", OBEYED[name], random_weights(OBEYED[name]))
    expected = Reference(model).expect(40)
    assert_close(spillway.score(model, expected.tokens, reference=True).logits, expected.logits)


def test_transforms_that_are_folded_into_the_weights_are_accepted(spillway, tmp_path):
    weights = random_weights(LLAMA)
    folded = compressed(transform_config=transforms("weight_input", "weight_output"))
    model = write_folder(tmp_path / "model", LLAMA | folded, weights)
    expected = Reference.of_weights(LLAMA, weights).expect(10)
    assert_close(spillway.score(model, expected.tokens, reference=True).logits, expected.logits)


NESTED = {"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 5e5}}}


@pytest.mark.parametrize(
    ("config", "changes", "cause"),
    [
        pytest.param(config, changes, cause, id=f"{config['model_type']}-{cause}")
        for config, changes, cause in [
            (LLAMA, {"is_causal": False}, "non-causal"),
            (HYBRID, {"is_causal": False}, "non-causal"),
            (QWEN3, {"use_bidirectional_attention": True}, "non-causal"),
            (QWEN3, {"layer_types": ["full_attention", "sliding_attention"] * 2}, "sliding_att"),
            (QWEN3, {"per_layer_config": {"1": {"rms_norm_eps": 1}}}, "per_layer_config"),
            (QWEN3, {"rope_scaling": {"factor": 4.0}}, "factor with no rope_type"),
            (LLAMA, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
            *((config, NESTED, "by layer type") for config in (LLAMA, HYBRID, GLM, DEEPSEEK)),
            (HYBRID, {"output_gate_type": "sigmoid"}, "output_gate_type 'sigmoid'"),
            (HYBRID, {"attn_output_gate": False}, "no output gate"),
            (HYBRID, {"norm_topk_prob": False}, "not normalised"),
            (DEEPSEEK, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
            (DEEPSEEK, {"layer_types": ["sliding_attention", "full_attention"]}, "full_attention"),
            (
                DEEPSEEK,
                {"rope_scaling": DEEPSEEK["rope_scaling"] | {"attention_factor": 1.2}},
                "attention factor",
            ),
            (LLAMA, compressed(transform_config=transforms("weight_input", "input")), "transform_"),
            (QWEN3, compressed(transforms_config={"transform_groups": {"u": {}}}), "transforms_"),
            (LLAMA, compressed(sparsity_config={"format": "sparse-bitmask"}), "sparsity_config"),
            (HYBRID, compressed(moe_sparsity_config={"method": "novice"}), "moe_sparsity_config"),
        ]
    ],
)
def test_setting_is_refused(spillway, tmp_path, config, changes, cause):
    model = write_folder(tmp_path / "model", with_text(config, changes), random_weights(config))
    assert cause in refusal(spillway, model)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        pytest.param(changes, name, id=name)
        for changes, name in [
            ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "AWQ"),
            ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "GPTQ"),
            ({"quantization_config": {"quant_method": "exl3", "bits": 4.0}}, "EXL3"),
            ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
            ({"quantization_config": {"quant_method": "unheard-of"}}, "unheard-of"),
            (
                {
                    key: {"group_size": 64, "bits": 4}
                    for key in ("quantization", "quantization_config")
                },
                "MLX",
            ),
            (compressed(format="marlin-24"), "marlin-24"),
            (compressed(config_groups={"group_0": {"format": "lut-b"}}), "lut-b"),
        ]
    ],
)
def test_quantisation_is_refused_by_its_name(spillway, tmp_path, changes, name):
    model = write_folder(tmp_path / "model", HYBRID | changes, random_weights(HYBRID))
    problem, _, remedy = refusal(spillway, model).partition("; ")
    assert name in problem
    assert all(release in remedy for release in ("GGUF", "BF16", "FP8", "NVFP4", "W4A16"))


@pytest.mark.parametrize(
    ("config", "keys", "cause"),
    [
        pytest.param(config, keys, cause, id=f"{config['model_type']}-{cause}")
        for config, keys, cause in [
            (LLAMA, {"attention.causal": False}, "non-causal"),
            (DEEPSEEK, {"attention.causal": False}, "non-causal"),
            (QWEN3, {"prism.hadamard.version": 1}, "prism.hadamard.version"),
            (QWEN3, {"attention.head_count_kv": [2, 2, 3, 2]}, "differs by layer"),
            (QWEN3, {"rope.scaling.type": "longrope"}, "longrope"),
            (YARN, {"rope.scaling.yarn_ext_factor": 0.5}, "yarn_ext_factor"),
            (YARN, {"rope.scaling.yarn_log_multiplier": 0.1}, "mscale"),
            (HYBRID, {"rope.dimension_sections": [1, 1, 0, 1]}, "fourth section"),
            (GLM, {"rope.scaling.factor": 2.0}, "RoPE scaling"),
            (GLM, {"rope.scaling.attn_factor": 1.2}, "attention factor"),
            (DEEPSEEK, {"rope.scaling.yarn_attn_factor": 1.2}, "attention factor"),
        ]
    ],
)
def test_key_is_refused(spillway, tmp_path, config, keys, cause):
    assert cause in refusal(spillway, write(tmp_path, config, keys))


def test_hadamard_manifest_is_refused(spillway, tmp_path):
    model = write_folder(tmp_path / "model", QWEN3, random_weights(QWEN3))
    (model / "hadamard_packing.json").write_text(json.dumps({"kind": "hadamard-weight-fold"}))
    assert "hadamard_packing.json" in refusal(spillway, model)
