"""Synthetic models with far more experts than a small budget holds."""

from dataclasses import replace

import pytest
import torch

from support import configs, llama_cpp
from support.gguf_file import write_gguf
from support.releases import RELEASES
from support.safetensors_folder import write_folder
from support.weights import cast, random_weights


def _config(experts):
    return configs.qwen3_5_moe(replace(configs.BY_256, experts=experts, top_k=4, vocab=907))


def _bf16(folder):
    """About 370 MB."""
    config = _config(experts=89)
    return write_folder(folder / "model", config, cast(random_weights(config), torch.bfloat16), 3)


def _nvfp4(folder):
    config = _config(experts=37)
    published, stored, _ = RELEASES["nvfp4-modelopt"].encode(config, random_weights(config))
    return write_folder(folder / "model", published, stored, shards=5)


def _gguf(folder):
    config = _config(experts=37)
    source = write_gguf(folder / "f32.gguf", config, random_weights(config))
    path = llama_cpp.quantize(source, folder / "model.gguf", "Q4_K_M", *llama_cpp.UNEVEN_EXPERTS)
    source.unlink()
    return path


@pytest.fixture(scope="session", params=[_bf16, _nvfp4, _gguf], ids=["bf16", "nvfp4", "gguf"])
def large_model(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("large"))
