"""A synthetic checkpoint that transformers saved gives its logits after llama.cpp's converter."""

import json
import math
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from gguf import GGMLQuantizationType, quants
from safetensors.torch import load_file, save_file
from transformers import PreTrainedTokenizerFast

from support import configs
from support.converter import convert_all
from support.draft_heads import assert_drafts_match
from support.gguf_file import encodings
from support.reference import Expected, Reference, assert_close, assert_matches
from support.releases import FFNS, MIXERS, Release, fp4_deepseek, fp8_tensor, nvfp4_modelopt
from support.safetensors_folder import write_folder
from support.sparse_reference import SparseReference
from support.vocabulary import CHAT_TEMPLATE, MARKERS, synthetic_tokenizer
from support.weights import random_weights

QKV, GATE_UP, MTP = "--fuse-qkv", "--fuse-gate-up-exps", "--mtp"
DENSE_HYBRID = {"attn_qkv_gate.weight", "ssm_beta_alpha.weight"}
# Not every fourth layer, which a GGUF says only in its list of recurrent layers.
IRREGULAR = {"layer_types": ["linear_attention", "full_attention"] * 2}
UNTRUNCATED = configs.YARN_ROPE | {
    "truncate": False,
    "beta_fast": 16,
    "attention_factor": 1 + 0.1 * math.log(configs.YARN_ROPE["factor"]),
}

# A config, and for each set of flags some tensors that show that the converter did fuse. It
# stops at --fuse-gate-up-exps for Granite, Qwen3 and GLM.
CASES = {
    "llama": (
        configs.llama(rope_scaling=configs.LLAMA3_ROPE, attention_bias=True),
        {(): set(), (QKV,): {"attn_qkv.weight", "attn_qkv.bias"}},
    ),
    "granitemoe": (
        configs.granitemoe(),
        {(): set(), (QKV,): {"attn_qkv.weight"}},
    ),
    "qwen3": (
        configs.qwen3(rope_scaling=UNTRUNCATED, tie_word_embeddings=True),
        {(): set(), (QKV,): {"attn_qkv.weight"}},
    ),
    "qwen3_moe": (
        configs.qwen3_moe(rope_scaling={"rope_type": "linear", "factor": 3.0}),
        {(): set(), (QKV,): {"attn_qkv.weight"}},
    ),
    "qwen3_5": (
        configs.qwen3_5(**IRREGULAR),
        {(): DENSE_HYBRID, (QKV,): DENSE_HYBRID | {"1.attn_qkv.weight"}},
    ),
    "qwen3_5_moe": (
        configs.qwen3_5_moe(),
        {(): set(), (QKV,): {"3.attn_qkv.weight"}, (GATE_UP,): {"ffn_gate_up_exps.weight"}},
    ),
    # The converter accepts the flags for these two, but has nothing to fuse.
    "glm_moe_dsa": (
        configs.glm_moe_dsa(4, indexer_types=["full", "shared"] * 2),
        {(): set(), (QKV,): set()},
    ),
    "deepseek_v4": (
        configs.deepseek_v4((0, 4, 128), hidden_size=96, moe_intermediate_size=32),
        {(): set(), (QKV, GATE_UP): set()},
    ),
}
# transformers saves no draft head, so this one goes to the converter as it is published.
WITH_HEAD = configs.qwen3_5(replace(configs.BY_32, hidden=192))
FP4_EXPERTS = Release(None, {r".*\.ffn\.experts\..*": fp4_deepseek}, kept=".*")
# The converter keeps these encodings, and gives each matrix or expert a `.scale` tensor.
SCALED = {
    "NVFP4": Release(
        {"quant_method": "modelopt", "quant_algo": "NVFP4"}, {f"{MIXERS}|{FFNS}": nvfp4_modelopt}
    ),
    "FP8": Release(
        {"quant_method": "modelopt", "quant_algo": "FP8"}, {f"{MIXERS}|{FFNS}": fp8_tensor}
    ),
}
# transformers does not undo these changes to DeepSeek's names when it saves.
MAKERS_NAMES = {
    "model.": "",
    "embed_tokens": "embed",
    "hc_head.hc_": "hc_head_",
    ".attn.norm.": ".attn.kv_norm.",
}


@dataclass(frozen=True)
class Saved:
    folder: Path
    expected: Expected

    def gguf(self, flags=()):
        return self.folder.with_name(self.folder.name + "".join(flags) + ".gguf")

    def command(self, flags=(), folder=None):
        return [folder or self.folder, "--outtype", "f32", "--outfile", self.gguf(flags), *flags]


def save_tokenizer(folder, config):
    """The converter looks GLM's markers up by name."""
    size = configs.text_config(config)["vocab_size"]
    tokenizer = synthetic_tokenizer(size, ["[gMASK]", "<|user|>", "<|observation|>"])
    options = {"eos_token": MARKERS[-1], "chat_template": CHAT_TEMPLATE}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **options).save_pretrained(folder)


def save(folder, config, weights):
    sparse = config["model_type"] in ("glm_moe_dsa", "deepseek_v4")
    reference = (SparseReference if sparse else Reference).of_weights(config, weights)
    reference.model.save_pretrained(folder)
    save_tokenizer(folder, config)
    return Saved(folder, reference.expect(140 if "compress_ratios" in config else 50))


def as_deepseek_publishes(saved, config, stored):
    """The converter needs FP4 experts and the maker's names, which go into `saved` too, and the
    maker's keys, which go only into the copy that is returned."""
    tensors = {}
    for name, tensor in load_file(saved / "model.safetensors").items():
        for old, new in MAKERS_NAMES.items():
            name = name.replace(old, new)
        tensors[name] = tensor
    tensors |= {name: stored[name] for name in stored if re.match(r"mtp|.*\.experts\.", name)}
    save_file(tensors, saved / "model.safetensors")
    folder = shutil.copytree(saved, saved.with_name("as-published"))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def deepseek_weights(config):
    """What is stored, and its values. The converter rounds the draft head's projections to Q8_0."""
    weights = random_weights(config)
    for name in ("mtp.0.e_proj.weight", "mtp.0.h_proj.weight"):
        codes = quants.quantize(weights[name].float().numpy(), GGMLQuantizationType.Q8_0)
        weights[name] = torch.from_numpy(quants.dequantize(codes, GGMLQuantizationType.Q8_0))
    return FP4_EXPERTS.encode(config, weights)[1:]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    parent, models, commands = tmp_path_factory.mktemp("converted"), {}, []
    for name, (config, layouts) in CASES.items():
        weights, source = random_weights(config), None
        if name == "deepseek_v4":
            stored, weights = deepseek_weights(config)
        models[name] = save(parent / name, config, weights)
        if name == "deepseek_v4":
            source = as_deepseek_publishes(models[name].folder, config, stored)
        commands += [models[name].command(flags, source) for flags in layouts]
        if name == "deepseek_v4":  # last, because the converter remembers this flag
            commands.append(models[name].command([MTP], source))

    for name, release in SCALED.items():
        config = configs.qwen3_5_moe(replace(configs.BY_256, layers=4))
        published, stored, values = release.encode(config, random_weights(config))
        folder = write_folder(parent / name, published, stored)
        save_tokenizer(folder, config)
        models[name] = Saved(folder, Reference.of_weights(config, values).expect(20))
        commands.append([folder, "--outfile", models[name].gguf()])

    folder = write_folder(parent / "with-head", WITH_HEAD, random_weights(WITH_HEAD))
    save_tokenizer(folder, WITH_HEAD)
    models["with-head"] = Saved(folder, Reference(folder).expect(20))
    convert_all([*commands, models["with-head"].command([QKV])])
    return models


@pytest.mark.parametrize("name", CASES)
def test_what_transformers_saved(spillway, converted, name):
    assert_matches(spillway, converted[name].folder, converted[name].expected, chunks=[17])


@pytest.mark.parametrize(
    ("name", "flags"),
    [pytest.param(n, flags, id=n + "".join(flags)) for n in CASES for flags in CASES[n][1]],
)
def test_what_the_converter_wrote(spillway, converted, name, flags):
    path = converted[name].gguf(flags)
    tensors = encodings(path)
    for fused in CASES[name][1][flags]:
        assert any(tensor.endswith(fused) for tensor in tensors)
    assert_matches(spillway, path, converted[name].expected, chunks=[17])


@pytest.mark.parametrize("name", SCALED)
def test_scale_tensors_that_the_converter_wrote(spillway, on_standin, converted, name):
    path = converted[name].gguf()
    with path.open("rb") as file:  # the tests' `gguf` package does not know FP8
        assert b"ffn_down_exps.scale" in file.read(1 << 20)
    assert_matches(spillway, path, converted[name].expected, chunks=[17])
    assert_matches(on_standin, path, converted[name].expected, chunks=[2], count=2)


@pytest.mark.parametrize("name", ["llama", "qwen3_5"])
def test_fused_matrices_on_the_standin(on_standin, converted, name):
    assert_matches(on_standin, converted[name].gguf([QKV]), converted[name].expected, [4], count=5)


def test_fused_matrices_are_quantised_as_separate_ones_are(spillway, converted):
    model = converted["with-head"]
    flags = {"dense": "int8", "reference": True}
    fused = spillway.score(model.gguf([QKV]), model.expected.tokens, **flags).logits
    assert_close(fused, spillway.score(model.folder, model.expected.tokens, **flags).logits)
    assert abs(fused - model.expected.logits).max() > 1e-2


def test_a_fused_draft_head_is_used(spillway, converted):
    path = converted["with-head"].gguf([QKV])
    assert "blk.4.attn_qkv.weight" in encodings(path)
    assert spillway.json("run", path, "Hi", max_tokens=4, draft=2)["drafts"]["head"]


def test_deepseeks_companion_drafts_as_pytorch_does(build_dir, spillway, converted, tmp_path):
    saved, (config, _) = converted["deepseek_v4"], CASES["deepseek_v4"]
    model = shutil.copy(saved.gguf(), tmp_path / "m-F32.gguf")
    shutil.copy(saved.gguf([MTP]), tmp_path / "mtp-m-F32.gguf")
    assert_drafts_match(build_dir, tmp_path, config, deepseek_weights(config)[1])
    assert_matches(spillway, model, saved.expected, chunks=[17])
    assert spillway.json("run", model, "Hi", max_tokens=4, draft=2)["drafts"]["head"]


def test_pack_says_to_take_the_safetensors(spillway, converted, tmp_path):
    line = spillway.refusal("pack", converted["qwen3_5"].gguf(), tmp_path / "packed")
    assert "pack a safetensors release" in line
