"""Bad input gets one line that names the file and the remedy, and exit status 1."""

import fcntl
import os
import struct
import subprocess
from dataclasses import replace

import gguf
import pytest
import torch

from support import configs
from support.gguf_file import write_gguf
from support.program import TIMEOUT_S, failure_line
from support.safetensors_folder import write_folder
from support.vocabulary import PRINTABLE_IDS
from support.weights import random_weights, separate_experts

CONFIG = configs.qwen3_moe(configs.BY_32)
WEIGHTS = random_weights(CONFIG)
SHARD = "model-00002-of-00003.safetensors"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 2669284\n"


def assert_names(line, *causes):
    """Messages read "file: what is wrong; what to do"."""
    problem, _, remedy = line.rpartition("; ")
    assert problem and remedy, f"no remedy: {line}"
    for cause in causes:
        assert cause in line


@pytest.fixture(params=["score", "run", "plan"])
def refusal(request, spillway):
    """Each command's complaint about a model."""
    rest = {"score": ["--token-ids", spillway.token_file([1, 2, 3])], "run": ["Hello"], "plan": []}
    return lambda model: spillway.refusal(request.param, model, *rest[request.param])


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model", CONFIG, WEIGHTS, shards=3)


@pytest.fixture(params=["safetensors", "whole-gguf", "split-gguf"])
def model_and_file(request, tmp_path):
    """What to name on the command line, and one of the files that hold its weights."""
    if request.param == "safetensors":
        model = request.getfixturevalue("folder")
        return model, model / SHARD
    split = 20 if request.param == "split-gguf" else 0
    model = write_gguf(tmp_path / "model.gguf", CONFIG, WEIGHTS, split=split)
    return model, max(tmp_path.glob("*.gguf"))


@pytest.mark.parametrize("kept", [0, 5, 100, -1000])
def test_short_file(refusal, model_and_file, kept):
    model, file = model_and_file
    file.write_bytes(file.read_bytes()[:kept])
    assert_names(refusal(model), file.name)


def test_missing_file(refusal, model_and_file):
    model, file = model_and_file
    file.unlink()
    assert_names(refusal(model), file.name)


def test_git_lfs_pointer(refusal, model_and_file):
    model, file = model_and_file
    file.write_text(LFS_POINTER)
    assert_names(refusal(model), file.name, "git lfs pull")


@pytest.mark.parametrize("count", [2**40, 2**64 - 1])
def test_absurd_header(refusal, model_and_file, count):
    model, file = model_and_file
    with file.open("r+b") as stream:
        stream.seek(8 if file.suffix == ".gguf" else 0)  # the tensor count, or the header's length
        stream.write(struct.pack("<Q", count))
    assert_names(refusal(model), file.name)


@pytest.mark.parametrize(
    "change",
    [
        {"hidden_size": 2**40},
        {"hidden_size": -160},
        {"hidden_size": "160"},
        {"head_dim": 0},
        {"num_hidden_layers": 10**9},
        {"num_experts": 10**9},
        {"num_experts_per_tok": 0},
        {"num_experts_per_tok": 12},
        {"num_key_value_heads": 0},
        {"moe_intermediate_size": 64},
        {"rope_scaling": {"rope_type": "unheard-of", "factor": 2.0}},
        {"hidden_act": "gelu"},
    ],
    ids=str,
)
def test_config_that_cannot_be_followed(spillway, tmp_path, change):
    model = write_folder(tmp_path / "model", CONFIG | change, WEIGHTS)
    line = spillway.refusal("score", model, token_ids=spillway.token_file([1, 2, 3]))
    assert_names(line, str(model))


GLM, DEEPSEEK = configs.glm_moe_dsa(4), configs.deepseek_v4()


@pytest.mark.parametrize(
    ("config", "change", "cause"),
    [
        pytest.param(config, change, cause, id=f"{config['model_type']}-{change}")
        for config, change, cause in [
            (GLM, {"indexer_types": ["shared", "full", "full", "shared"]}, "indexer"),
            (GLM, {"indexer_types": ["full", "full"]}, "indexer_types"),
            (GLM, {"indexer_types": ["full", "full", "full", "half"]}, "indexer_types"),
            (GLM, {"indexer_types": ["full"] * 4}, "layers.3.self_attn.indexer"),
            (GLM, {"mlp_layer_types": ["dense"]}, "mlp_layer_types"),
            (GLM, {"index_topk": 0}, "index_topk"),
            (GLM, {"index_head_dim": 8}, "latent attention"),
            (GLM, {"kv_lora_rank": 44}, "latent attention"),
            (GLM, {"n_group": 2}, "group"),
            (GLM, {"scoring_func": "tanh"}, "scoring function"),
            (GLM, {"hidden_act": "gelu"}, "gelu"),
            (GLM, {"num_experts_per_tok": 12}, "num_experts_per_tok"),
            (GLM, {"rope_interleave": False}, "interleave"),
            (GLM, {"indexer_rope_interleave": False}, "interleave"),
            (DEEPSEEK, {"compress_ratios": [0, 4]}, "compress_ratios"),
            (DEEPSEEK, {"compress_ratios": [0, 4, 64, 4]}, "ratio"),
            (DEEPSEEK, {"compress_ratios": [4, 4, 128, 4]}, "layers.0.attn."),
            (DEEPSEEK, {"hc_mult": 2}, "2 streams"),
            (DEEPSEEK, {"hc_sinkhorn_iters": 10**9}, "hc_sinkhorn_iters"),
            (DEEPSEEK, {"sliding_window": 10**6}, "sliding_window"),
            (DEEPSEEK, {"head_dim": 96}, "attention heads"),
            (DEEPSEEK, {"qk_rope_head_dim": 144}, "attention heads"),
            (DEEPSEEK, {"index_head_dim": 48}, "indexer's heads"),
            (DEEPSEEK, {"o_groups": 4}, "group"),
            (DEEPSEEK, {"num_hash_layers": 3}, "tid2eid"),
            (DEEPSEEK, {"scoring_func": "tanh"}, "scoring function"),
        ]
    ],
)
def test_sparse_config_that_cannot_be_followed(spillway, tmp_path, config, change, cause):
    model = write_folder(tmp_path / "model", config | change, random_weights(config))
    line = spillway.refusal("score", model, token_ids=spillway.token_file([1, 2, 3]))
    assert_names(line, str(model))
    assert cause in line.replace(str(model), "")


@pytest.mark.parametrize("expert", [-1, 11, 2**32])
def test_hash_table_that_names_no_expert(spillway, tmp_path, expert):
    weights = random_weights(DEEPSEEK)
    weights["layers.1.ffn.gate.tid2eid"][2, 1] = expert
    model = write_folder(tmp_path / "model", DEEPSEEK, weights)
    line = spillway.refusal("score", model, token_ids=spillway.token_file([1, 2, 3]))
    assert_names(line, str(model), "token 2", f"expert {expert}")


def test_missing_tensor(refusal, tmp_path):
    weights = separate_experts(WEIGHTS)
    del weights["model.layers.2.mlp.experts.7.up_proj.weight"]
    model = write_folder(tmp_path / "model", CONFIG, weights)
    assert_names(refusal(model), str(model), "layers.2.mlp.experts.7.up_proj")


def test_unknown_family(refusal, tmp_path):
    config = CONFIG | {"model_type": "mamba2", "architectures": ["Mamba2ForCausalLM"]}
    model = write_folder(tmp_path / "model", config, WEIGHTS)
    assert_names(refusal(model), str(model), "mamba2")


def test_unknown_gguf_family(refusal, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", CONFIG, WEIGHTS)
    model.write_bytes(model.read_bytes().replace(b"qwen3moe", b"deepseek"))
    assert_names(refusal(model), model.name, "deepseek")


def test_unknown_encoding(refusal, tmp_path):
    name = "model.layers.1.self_attn.q_proj.weight"
    weights = WEIGHTS | {name: WEIGHTS[name].to(torch.float8_e5m2)}
    model = write_folder(tmp_path / "model", CONFIG, weights)
    assert_names(refusal(model), str(model), "F8_E5M2")


def test_unknown_gguf_encoding(refusal, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", CONFIG, WEIGHTS)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(model, "r+").tensors}
    *_, type_id, _offset = tensors["blk.0.ffn_down_exps.weight"].field.parts
    type_id[0] = 139
    assert_names(refusal(model), model.name, "ik_llama.cpp's IQ4_K")


def test_tokens_past_the_context(spillway, folder):
    assert spillway.score(folder, [7] * 50, context=50).tokens == 50
    line = spillway.refusal("score", folder, token_ids=spillway.token_file([7] * 51), context=50)
    assert_names(line, "51", "50", "--context")


def test_prompt_past_the_context(spillway, folder):
    assert_names(spillway.refusal("run", folder, "word " * 30, context=50), "50", "--context")


@pytest.mark.parametrize("word", ["331", "-1", "seven", "99999999999999999999"])
def test_token_id_that_the_model_lacks(spillway, folder, word):
    ids = spillway.token_file([1, word, 3])
    assert_names(spillway.refusal("score", folder, token_ids=ids), ids.name, word)


def test_budget_too_small(spillway, folder):
    smallest = spillway.smallest_budget("run", folder, "Hello", max_tokens=3)
    assert spillway.output("run", folder, "Hello", max_tokens=3, seed=1, ram=f"{smallest}M")


@pytest.mark.parametrize("reads", ["direct", "buffered"])
def test_read_error_in_mid_answer(spillway, tmp_path, reads):
    config = configs.qwen3_moe(replace(configs.BY_32, experts=61))
    weights = random_weights(config)
    weights["lm_head.weight"][PRINTABLE_IDS:] = (
        0  # each token is one byte, and none ends the answer
    )
    file = write_folder(tmp_path / "model", config, weights) / "model.safetensors"
    intact = write_folder(tmp_path / "intact", config, weights)
    flags = {"seed": 1, "top_k": 5, "reads": reads, "context": 8192}
    budget = spillway.smallest_budget("run", intact, "Hello", **flags)
    command = spillway.command(
        "run", file.parent, "Hello", ram=f"{budget}M", max_tokens=8000, **flags
    )

    # The answer is longer than the pipe, so the program cannot finish before the file is cut.
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, 4096)
    with (
        os.fdopen(read_end, "rb", buffering=0) as pipe,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=write_end, stderr=subprocess.PIPE
        ) as process,
    ):
        os.close(write_end)
        answer = pipe.read(1)
        os.truncate(file, file.stat().st_size // 2)
        answer = (answer + pipe.readall()).decode().rstrip("\n")
        _, stderr = process.communicate(timeout=TIMEOUT_S)

    assert_names(failure_line(process.returncode, stderr.decode()), str(file))
    assert answer
    assert answer == spillway.output(
        "run", intact, "Hello", max_tokens=len(answer), **flags
    ).rstrip("\n")
