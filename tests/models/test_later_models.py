"""GLM-5.3, Qwen3.8-27B and DeepSeek-V4-Pro, which have the architectures of earlier models."""

import json
import math
import os

import pytest

from support import configs
from support.reference import assert_matches
from support.releases import DEEPSEEK_RELEASES
from support.safetensors_folder import write_folder
from support.sparse_reference import SparseReference
from support.weights import random_weights, tensor_shapes

# These two have the sizes of the models before them, whose configs stand in where the hub does not
# serve their own.
SAME_SIZES = {"glm-5.3": "glm-5.2", "qwen3.8-27b": "qwen3.6-35b-a3b/dense-27b"}
# Experts, and the context.
FULL_SIZE = {
    "glm-5.3": (75 * 256, 1048576),
    "qwen3.8-27b": (0, 262144),
    "deepseek-v4-pro": (61 * 384, 1048576),
}


def published_config(published, name):
    try:
        return published(f"{name}/config.json")
    except pytest.skip.Exception:
        if name not in SAME_SIZES:
            raise
        return published(f"{SAME_SIZES[name]}/config.json")


def write_holes(folder, shapes):
    """A BF16 checkpoint that is all holes, in shards that any file system can hold."""
    shards, names = {}, list(shapes)
    for first in range(0, len(names), 500):
        header, end = {}, 0
        for name in names[first : first + 500]:
            dtype, width = ("I64", 8) if name.endswith("tid2eid") else ("BF16", 2)
            start, end = end, end + width * math.prod(shapes[name])
            header[name] = {"dtype": dtype, "shape": shapes[name], "data_offsets": [start, end]}
        text, file = json.dumps(header).encode(), folder / f"model-{first}.safetensors"
        file.write_bytes(len(text).to_bytes(8, "little") + text)
        os.truncate(file, 8 + len(text) + end)
        shards |= dict.fromkeys(header, file.name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_published_config_opens_at_full_size(spillway, published, tmp_path, name):
    config = published_config(published, name)
    (tmp_path / "config.json").symlink_to(config)
    write_holes(tmp_path, tensor_shapes(json.loads(config.read_text())))
    plan = spillway.json("plan", tmp_path, ram="256G", device="cpu")
    assert (plan["experts"]["count"], plan["model_context"]) == FULL_SIZE[name]


@pytest.fixture(scope="module")
def pro(published, tmp_path_factory):
    """It keeps what differs from Flash: 128 heads in 16 groups, and compressed first layers."""
    config = json.loads(published("deepseek-v4-pro/config.json").read_text())
    del config["quantization_config"]
    config |= {
        "num_hidden_layers": 4,
        "compress_ratios": [*config["compress_ratios"][:4], 0],
        "hidden_size": 128,
        "moe_intermediate_size": 32,
        "n_routed_experts": 9,
        "q_lora_rank": 32,
        "o_lora_rank": 8,
        "index_topk": 9,
        "vocab_size": 331,
    }
    release, stored, values = DEEPSEEK_RELEASES["fp4"].encode(config, random_weights(config))
    model = write_folder(tmp_path_factory.mktemp("pro") / "model", release, stored)
    return model, SparseReference.of_weights(config, values).expect(132)


def test_deepseek_v4_pro(spillway, pro):
    assert_matches(spillway, *pro, chunks=[67])


def test_deepseek_v4_pro_on_the_standin(on_standin, pro):
    assert_matches(on_standin, *pro, chunks=[4], count=5)


@pytest.mark.parametrize(
    ("config", "template"),
    [(configs.glm_moe_dsa(4), "glm-5.3"), (configs.qwen3_5(), "qwen3.8-flash-next")],
    ids=["glm-5.3", "qwen3.8-27b"],
)
def test_chat_through_the_published_template(spillway, published, tmp_path, config, template):
    from transformers import PreTrainedTokenizerFast

    model = write_folder(tmp_path / "model", config, random_weights(config))
    text = published(f"{template}/chat_template.jinja").read_text()
    (model / "chat_template.jinja").write_text(text)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(model / "tokenizer.json"))
    messages = [{"role": "user", "content": "Hi"}]
    prompt = tokenizer.apply_chat_template(messages, chat_template=text, add_generation_prompt=True)
    answer = spillway.json("run", model, "Hi", max_tokens=2)
    assert (answer["prompt_tokens"], answer["generated_tokens"]) == (len(prompt["input_ids"]), 2)
