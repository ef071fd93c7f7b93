"""GLM and DeepSeek weights as GGUF, under the names and keys of the published files."""

import re

import gguf
import torch

from support import llama_cpp
from support.gguf_file import add_keys, add_vocabulary, finish
from support.vocabulary import synthetic_tokenizer

# The types of the matrices in published files, by the first pattern that a name matches.
_UNQUANTISED = {r"ffn_gate_inp|indexer\.proj|_fn|_ape": "F32"}
GLM_MIXES = {
    "Q4_K_XL": _UNQUANTISED
    | {r"3\.ffn_down_exps": "Q6_K", "down_exps": "Q5_K", "_exps": "Q4_K", "": "Q8_0"},
    "IQ2_XXS": _UNQUANTISED
    | {
        r"2\.ffn_down_exps": "IQ4_XS",
        r"3\.ffn_down_exps": "IQ3_XXS",
        r"3\.ffn_(gate|up)_exps": "IQ2_XXS",
        "_exps": "Q2_K",
        "_shexp": "Q3_K",
        "attn_v_b|attn_output": "Q5_K",
        "": "Q8_0",
    },
}
DEEPSEEK_MIXES = {
    "MXFP4": {
        "_fn|_ape": "F32",
        r"gate_inp|compressor|\.proj": "BF16",
        "_exps": "MXFP4",
        "": "Q8_0",
    },
    "2-bit": {
        "gate_inp|compressor|indexer|_fn|token_embd": "F16",
        r"0\.ffn_(gate|up)_exps": "IQ2_XXS",
        "down_exps": "Q2_K",
        "_exps": "Q4_K",
        "": "Q8_0",
    },
}

_GLM_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_a_proj": "attn_q_a",
    "self_attn.q_a_layernorm": "attn_q_a_norm",
    "self_attn.q_b_proj": "attn_q_b",
    "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
    "self_attn.kv_a_layernorm": "attn_kv_a_norm",
    "self_attn.kv_b_proj": "attn_kv_b",
    "self_attn.o_proj": "attn_output",
    "self_attn.indexer.wq_b": "indexer.attn_q_b",
    "self_attn.indexer.wk": "indexer.attn_k",
    "self_attn.indexer.weights_proj": "indexer.proj",
    "self_attn.indexer.k_norm": "indexer.k_norm",
    "self_attn.indexer.k_norm.bias": "indexer.k_norm.bias",
    "mlp.gate": "ffn_gate_inp",
    "mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
    "eh_proj": "nextn.eh_proj",
    "enorm": "nextn.enorm",
    "hnorm": "nextn.hnorm",
    "shared_head.norm": "nextn.shared_head_norm",
} | {
    f"mlp.{owner}{part}_proj": f"ffn_{part}{suffix}"
    for owner, suffix in [("", ""), ("experts.", "_exps"), ("shared_experts.", "_shexp")]
    for part in ("gate", "up", "down")
}

_DEEPSEEK_NAMES = {
    "embed": "token_embd",
    "norm": "output_norm",
    "head": "output",
    "attn_norm": "attn_norm",
    "ffn_norm": "ffn_norm",
    "attn.wq_a": "attn_q_a",
    "attn.q_norm": "attn_q_a_norm",
    "attn.wq_b": "attn_q_b",
    "attn.wkv": "attn_kv",
    "attn.kv_norm": "attn_kv_a_norm",
    "attn.wo_a": "attn_output_a",
    "attn.wo_b": "attn_output_b",
    "attn.attn_sink": "attn_sinks",
    "attn.indexer.wq_b": "indexer.attn_q_b",
    "attn.indexer.weights_proj": "indexer.proj",
    "ffn.gate": "ffn_gate_inp",
    "ffn.gate.bias": "exp_probs_b.bias",
    "ffn.gate.tid2eid": "ffn_gate_tid2eid",
    **{
        f"{theirs}_{part}": f"{ours}_{part}"
        for theirs, ours in [("hc_head", "output_hc"), ("hc_attn",) * 2, ("hc_ffn",) * 2]
        for part in ("fn", "base", "scale")
    },
    **{
        f"{theirs}.compressor.{part}": f"{ours}_compressor_{part.removeprefix('w')}"
        for theirs, ours in [("attn", "attn"), ("attn.indexer", "indexer")]
        for part in ("wkv", "wgate", "ape", "norm")
    },
    **{
        f"ffn.{owner}.{theirs}": f"ffn_{ours}_{suffix}"
        for owner, suffix in [("experts", "exps"), ("shared_experts", "shexp")]
        for theirs, ours in [("w1", "gate"), ("w3", "up"), ("w2", "down")]
    },
}


def write_sparse_gguf(path, config, weights, *, mix=None, keys=None, extras=None, split=0):
    """Returns the first file, and the weights that the `gguf` package reads from the files.

    `keys` changes the metadata, and None removes a key. `extras` are more tensors. A split's first
    part has no tensors.
    """
    glm = config["model_type"] == "glm_moe_dsa"
    arch = "glm-dsa" if glm else "deepseek4"
    writer = gguf.GGUFWriter(path, arch, split_max_tensors=split, small_first_shard=split > 0)
    metadata = _shared_keys(config) | (_glm_keys if glm else _deepseek_keys)(config) | (keys or {})
    add_keys(writer, metadata)
    tokens = config | {"bos_token_id": 328, "eos_token_id": 330}
    add_vocabulary(writer, tokens, synthetic_tokenizer(config["vocab_size"]))

    values = {name: tensor.clone() for name, tensor in weights.items()}
    for name, views in _tensors(config, values, _GLM_NAMES if glm else _DEEPSEEK_NAMES).items():
        tensor = torch.stack(views) if "_exps" in name else views[0].contiguous()
        if not tensor.is_floating_point():
            writer.add_tensor(name, tensor.int().numpy())
        elif tensor.ndim == 1 or not mix:
            writer.add_tensor(name, tensor.numpy())
        else:
            kind = next(gguf.GGMLQuantizationType[mix[key]] for key in mix if re.search(key, name))
            data = llama_cpp.encode(tensor.numpy(), kind)
            writer.add_tensor(name, data, raw_dtype=kind)
            value = torch.from_numpy(gguf.quants.dequantize(data, kind))
            for view, part in zip(views, value.view(len(views), *views[0].shape), strict=True):
                view.copy_(part)
    for name, tensor in (extras or {}).items():
        writer.add_tensor(name, tensor.numpy())
    return finish(writer), values


def _tensors(config, weights, names):
    """For each GGUF tensor, the views of `weights` that it holds: one, or one for each expert."""
    tensors = {}
    for source, tensor in weights.items():
        if source.startswith("mtp."):  # DeepSeek's draft head is a file of its own
            continue
        layer, module = re.fullmatch(r"(?:.*layers\.(\d+)\.)?(.*?)(?:\.weight)?", source).groups()
        kind = names[re.sub(r"\.\d+\.", ".", module)]
        parts = {kind: tensor}
        if kind == "attn_kv_b":
            heads = tensor.unflatten(0, (config["num_attention_heads"], -1))
            key, value = heads.split([config["qk_nope_head_dim"], config["v_head_dim"]], dim=1)
            parts = {"attn_k_b": key.mT, "attn_v_b": value}
        for part, view in parts.items():
            name = f"blk.{layer}.{part}" if layer else part
            tensors.setdefault(name if name.endswith(".bias") else f"{name}.weight", []).append(
                view
            )
    return tensors


def _shared_keys(config):
    return {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": config["q_lora_rank"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.indexer.head_count": config["index_n_heads"],
        "attention.indexer.key_length": config["index_head_dim"],
        "attention.indexer.top_k": config["index_topk"],
        "rope.dimension_count": config["qk_rope_head_dim"],
        "expert_count": config["n_routed_experts"],
        "expert_used_count": config["num_experts_per_tok"],
        "expert_feed_forward_length": config["moe_intermediate_size"],
        "expert_shared_count": config["n_shared_experts"],
        "expert_weights_scale": config["routed_scaling_factor"],
        "expert_weights_norm": config["norm_topk_prob"] or None,
    }


def _glm_keys(config):
    return {
        "block_count": config["num_hidden_layers"] + 1,
        "nextn_predict_layers": 1,
        "vocab_size": config["vocab_size"],
        "feed_forward_length": config["intermediate_size"],
        "leading_dense_block_count": config["first_k_dense_replace"],
        "attention.kv_lora_rank": config["kv_lora_rank"],
        "attention.key_length": config["kv_lora_rank"] + config["qk_rope_head_dim"],
        "attention.value_length": config["kv_lora_rank"],
        "attention.key_length_mla": config["qk_head_dim"],
        "attention.value_length_mla": config["v_head_dim"],
        "rope.freq_base": float(config["rope_parameters"]["rope_theta"]),
        "expert_group_count": 1,
        "expert_group_used_count": 1,
        "expert_gating_func": 2,
    }


def _deepseek_keys(config):
    yarn, limits = config["rope_scaling"], [config["swiglu_limit"]] * config["num_hidden_layers"]
    return {
        "block_count": config["num_hidden_layers"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.output_lora_rank": config["o_lora_rank"],
        "attention.output_group_count": config["o_groups"],
        "attention.sliding_window": config["sliding_window"],
        "attention.compress_ratios": config["compress_ratios"],
        "attention.compress_rope_freq_base": float(config["compress_rope_theta"]),
        "rope.freq_base": float(config["rope_theta"]),
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": float(yarn["factor"]),
        "rope.scaling.original_context_length": yarn["original_max_position_embeddings"],
        "rope.scaling.yarn_beta_fast": float(yarn["beta_fast"]),
        "rope.scaling.yarn_beta_slow": float(yarn["beta_slow"]),
        "expert_gating_func": 4,
        "swiglu_clamp_exp": limits,
        "swiglu_clamp_shexp": limits,
        "hash_layer_count": config["num_hash_layers"],
        "hyper_connection.count": config["hc_mult"],
        "hyper_connection.sinkhorn_iterations": config["hc_sinkhorn_iters"],
        "hyper_connection.epsilon": config["hc_eps"],
    }
