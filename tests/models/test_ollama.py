"""Synthetic Qwen3.5 GGUFs with the keys and names that Ollama's converter writes."""

import pytest
import torch

from support import configs, gguf_layout
from support.gguf_file import write_gguf
from support.reference import Reference, assert_matches
from support.weights import random_weights

IRREGULAR = {"layer_types": ["linear_attention", "full_attention"] * 2}


@pytest.mark.parametrize(
    ("config", "reordered"),
    [
        (configs.qwen3_5_moe(), True),
        (configs.qwen3_5(**IRREGULAR), True),
        (configs.qwen3_5(), False),
    ],
    ids=["moe", "irregular", "heads-not-reordered"],
)
def test_blob(spillway, tmp_path, monkeypatch, config, reordered):
    text, weights = config["text_config"], random_weights(config)
    if not reordered:
        monkeypatch.setattr(gguf_layout, "_value_head_order", lambda text, kind: (...,))
    keys = {
        "attention.head_count_kv": [
            text["num_key_value_heads"] if kind == "full_attention" else 0
            for kind in text["layer_types"]
        ],
        "feed_forward_length": text.get("intermediate_size", 0),
        "rope.dimension_sections": text["rope_parameters"]["mrope_section"],
        "rope.mrope_interleaved": True,
        "ssm.v_head_reordered": reordered,
        "vision.block_count": 1,
    }
    towers = ["v.blk.0.attn_q.weight", "v.merger.norm.weight", "mtp.fc.weight", "mtp.norm.weight"]
    blob = write_gguf(
        tmp_path / f"sha256-{'4d' * 32}",
        config,
        weights,
        keys=keys,
        extras={name: torch.ones(4) for name in towers},
        rename=lambda name: name.replace("ssm_dt.bias", "ssm_dt"),
    )
    assert_matches(spillway, blob, Reference.of_weights(config, weights).expect(), chunks=[7])
