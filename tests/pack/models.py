"""Small synthetic releases to pack, and a reader of packed models that is not Spillway's."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from support import configs
from support.reference import Reference
from support.releases import DEEPSEEK_RELEASES, GLM_RELEASES, RELEASES
from support.safetensors_folder import write_folder
from support.sparse_reference import SparseReference
from support.weights import cast, random_weights

SIZES = configs.Sizes(
    192, 4, 2, 32, ffn=320, expert_width=128, key_heads=2, state_dim=32, experts=5, top_k=2
)
QWEN = configs.qwen3_5_moe(SIZES)
GLM = configs.glm_moe_dsa(3, **configs.GLM_HEADS)
DEEPSEEK = configs.deepseek_v4((0, 4), dspark=True, **configs.DEEPSEEK_HEADS)

# A config, and how it is published if not in BF16.
SOURCES = {
    "granite": (configs.granitemoe(SIZES), None),  # fused experts and a tied head
    "qwen": (QWEN, None),  # fused experts, in the draft head too
    "qwen-odd": (configs.qwen3_5_moe(replace(configs.ODD, hidden=128)), None),
    "qwen-fp8": (QWEN, RELEASES["fp8-block-bf16"]),
    "qwen-nvfp4": (QWEN, RELEASES["nvfp4-compressed"]),
    "llama": (configs.llama(SIZES, attention_bias=True), None),
    "glm": (GLM, GLM_RELEASES["bf16"]),
    "glm-fp8": (GLM, GLM_RELEASES["fp8"]),
    "glm-nvfp4": (GLM, GLM_RELEASES["nvfp4"]),
    "glm-colibri": (GLM, GLM_RELEASES["colibri-64"]),
    "deepseek": (DEEPSEEK, DEEPSEEK_RELEASES["fp4"]),
}


@dataclass(frozen=True)
class Source:
    folder: Path
    config: dict
    stored: dict
    values: dict  # what the stored tensors stand for

    @classmethod
    def write(cls, folder, name):
        config, release = SOURCES[name]
        weights = random_weights(config)
        if release:
            published, stored, values = release.encode(config, weights)
        else:
            published, stored = config, cast(weights, torch.bfloat16)
            values = cast(stored, torch.float32)
        return cls(write_folder(folder, published, stored, shards=3), config, stored, values)

    def reference(self, values):
        config = self.config | {"tie_word_embeddings": False}
        sparse = config["model_type"] in ("glm_moe_dsa", "deepseek_v4")
        return (SparseReference if sparse else Reference).of_weights(config, values)


def shards(folder):
    return sorted(folder.glob("*.safetensors"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def header(shard):
    """Its table, and where the data starts."""
    with shard.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return json.loads(file.read(length)), 8 + length


class Packed:
    def __init__(self, folder):
        self.tensors = {}
        for shard in shards(folder):
            self.tensors |= load_file(shard)

    def encoding(self, name, rows, cols):
        if f"{name}.qs" not in self.tensors:
            return "source"
        sizes = self.tensors[name].numel() * 8 // rows // cols, self.tensors[f"{name}.qs"].numel()
        return {(4, rows): "int4-rows", (4, rows * cols // 64): "int4", (8, rows): "int8"}[sizes]

    def dequantised(self, name, rows, cols):
        data, scales = self.tensors[name].numpy(), self.tensors[f"{name}.qs"].numpy()
        if data.size == rows * cols:
            codes = data.view(np.int8)
        else:
            codes = np.stack([data & 15, data >> 4], axis=1).astype(np.int8) - 8
        values = codes.reshape(scales.size, -1).astype(np.float32) * scales[:, None]
        return torch.from_numpy(values.reshape(rows, cols))

    def values(self, source):
        """The weights that it stands for, under the names and shapes of the source's."""
        values = {name: self._value(name, value, source) for name, value in source.values.items()}
        if source.config["tie_word_embeddings"]:
            table = source.values["model.embed_tokens.weight"]
            values["lm_head.weight"] = self._matrix("lm_head.weight", table)
        return values

    def _matrix(self, name, original):
        return self.dequantised(name, *original.shape) if f"{name}.qs" in self.tensors else original

    def _value(self, name, original, source):
        if re.search(r"experts\.\w+_proj$|(in|out)put_linear", name):
            return self._fused(name, original)
        if name.endswith("kv_b_proj.weight") and name not in self.tensors:
            return self._joined(name, original, source.config)
        return self._matrix(name, original)

    def _fused(self, name, original):
        layer = re.match(r".*?\.\d+\.", name)[0]
        projections = ["gate", "up"] if re.search("gate_up|input", name) else ["down"]
        parts = [
            self._matrix(f"{layer}mlp.experts.{expert}.{projection}_proj.weight", part)
            for expert, matrix in enumerate(original)
            for projection, part in zip(projections, matrix.chunk(len(projections)), strict=True)
        ]
        return torch.cat(parts).reshape(original.shape)

    def _joined(self, name, original, config):
        heads, latent = config["num_attention_heads"], config["kv_lora_rank"]
        keys = self.dequantised(name.replace("kv_b", "k_b"), heads * latent, 192)
        values = self.dequantised(name.replace("kv_b", "v_b"), heads * 256, latent)
        halves = keys.reshape(heads, latent, -1).mT, values.reshape(heads, -1, latent)
        return torch.cat(halves, dim=1).reshape(original.shape)
