"""llama.cpp's conventions: where each Hugging Face tensor goes in a GGUF, and how it changes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

from support.configs import head_dim, text_config

ARCHITECTURES = {
    "granitemoe": "granitemoe",
    "llama": "llama",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "qwen3_5": "qwen35",
    "qwen3_5_moe": "qwen35moe",
}

_OUTER_NAMES = {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output"}
_MTP_NAMES = {
    "mtp.fc": "nextn.eh_proj",
    "mtp.pre_fc_norm_embedding": "nextn.enorm",
    "mtp.pre_fc_norm_hidden": "nextn.hnorm",
    "mtp.norm": "nextn.shared_head_norm",
}
_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "block_sparse_moe.router.layer": "ffn_gate_inp",
    "block_sparse_moe.input_linear": "ffn_gate_up_exps",
    "block_sparse_moe.output_linear": "ffn_down_exps",
}


@dataclass(frozen=True)
class Placement:
    """The GGUF tensor `name` is `alter(weights[source][index])`."""

    name: str
    source: str
    index: tuple
    alter: Callable = lambda tensor: tensor


def placements(config, weights, fuse_gate_up=False, mtp=False):
    for source, tensor in weights.items():
        if source.startswith("model.visual.") or (source.startswith("mtp.") and not mtp):
            continue
        block, kind, suffix = _rename(config, source)
        if kind == "ffn_gate_up_exps" and not fuse_gate_up:
            width = tensor.shape[1] // 2
            yield Placement(f"{block}ffn_gate_exps.weight", source, (slice(None), slice(width)))
            yield Placement(f"{block}ffn_up_exps.weight", source, (slice(None), slice(width, None)))
        else:
            yield Placement(
                block + kind + suffix, source, _order(config, kind), _alter(config, kind)
            )


def _rename(config, source):
    module = source.removesuffix(".weight").removesuffix(".bias")
    suffix = "" if source.endswith("A_log") else ".bias" if source.endswith("bias") else ".weight"
    mtp_block = text_config(config)["num_hidden_layers"]
    if module in _MTP_NAMES:
        return f"blk.{mtp_block}.", _MTP_NAMES[module], suffix
    in_layer = re.search(r"layers\.(\d+)\.(.*)", module)
    if not in_layer:
        return "", _OUTER_NAMES[module.rpartition(".")[2]], suffix
    kind = _LAYER_NAMES[in_layer[2]]
    if kind == "ffn_norm" and "text_config" in config:
        kind = "post_attention_norm"
    return f"blk.{mtp_block if module.startswith('mtp.') else in_layer[1]}.", kind, suffix


def _order(config, kind):
    text = text_config(config)
    if config["model_type"] in ("llama", "granitemoe") and kind in ("attn_q", "attn_k"):
        # RoPE turns adjacent pairs in these architectures, and a head's two halves in transformers.
        heads = text["num_attention_heads" if kind == "attn_q" else "num_key_value_heads"]
        return (torch.arange(heads * head_dim(config)).view(heads, 2, -1).mT.flatten(),)
    if "linear_num_key_heads" in text:
        return _value_head_order(text, kind)
    return (...,)


def _value_head_order(text, kind):
    """transformers keeps a key head's value heads together; GGUF cycles through the key heads."""
    keys, size = text["linear_num_key_heads"], text["linear_value_head_dim"]
    heads = torch.arange(text["linear_num_value_heads"]).view(keys, -1).T.flatten()
    values = (heads[:, None] * size + torch.arange(size)).flatten()
    queries_and_keys = 2 * keys * text["linear_key_head_dim"]
    channels = torch.cat([torch.arange(queries_and_keys), queries_and_keys + values])
    return {
        "attn_qkv": (channels,),
        "ssm_conv1d": (channels,),
        "attn_gate": (values,),
        "ssm_out": (slice(None), values),
        **dict.fromkeys(["ssm_alpha", "ssm_beta", "ssm_a", "ssm_dt"], (heads,)),
    }.get(kind, (...,))


def _alter(config, kind):
    if kind == "ssm_a":
        return lambda a_log: -a_log.exp()
    if kind in ("ssm_conv1d", "ffn_gate_inp_shexp"):
        return torch.squeeze
    if "text_config" in config and kind.endswith("norm") and kind != "ssm_norm":
        return lambda zero_centred: zero_centred + 1
    return lambda tensor: tensor
