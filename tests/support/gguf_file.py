"""Writes Hugging Face weights as GGUF with the `gguf` package, and reads them back dequantised."""

import json
import math

import gguf
import torch

from support.configs import head_dim, text_config
from support.gguf_layout import ARCHITECTURES, placements
from support.vocabulary import CHAT_TEMPLATE, synthetic_tokenizer

_PRE_TOKENIZERS = {
    "deepseek4": "joyai-llm",
    "glm-dsa": "glm4",
    "granitemoe": "refact",
    "llama": "smollm",
    "qwen35": "qwen35",
    "qwen35moe": "qwen35",
}


def write_gguf(
    path,
    config,
    weights,
    *,
    tokenizer=None,
    split=0,
    fuse_gate_up=False,
    mtp=False,
    keys=None,
    extras=None,
    rename=str,
):
    """Matrices stay F32 or BF16. `split` is the most tensors in a file. Returns the first file.

    `keys` changes the metadata, `extras` are more tensors, and `rename` changes the others' names.
    """
    text = text_config(config)
    writer = gguf.GGUFWriter(path, ARCHITECTURES[config["model_type"]], split_max_tensors=split)
    _add_sizes(writer, text, mtp)
    _add_rope(writer, text)
    add_keys(writer, keys or {})
    add_vocabulary(writer, text, tokenizer or synthetic_tokenizer(text["vocab_size"]))
    for placement in placements(config, weights, fuse_gate_up, mtp):
        tensor = placement.alter(weights[placement.source][placement.index]).contiguous()
        if tensor.dtype == torch.bfloat16 and tensor.ndim > 1 and "_inp" not in placement.name:
            raw = tensor.view(torch.uint8).numpy()
            writer.add_tensor(rename(placement.name), raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(rename(placement.name), tensor.float().numpy())
    for name, tensor in (extras or {}).items():
        writer.add_tensor(name, tensor.numpy())
    return finish(writer)


def add_keys(writer, keys):
    """Each goes under the architecture's name, except Prism's. One that is None is left out."""
    for key, value in keys.items():
        if value is not None:
            whole = type(value) is int
            kind = gguf.GGUFValueType.UINT32 if whole else gguf.GGUFValueType.get_type(value)
            name = key if key.startswith("prism.") else f"{writer.arch}.{key}"
            writer.add_key_value(name, value, kind)


def finish(writer):
    """Returns the first file."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(writer.path)[0]


def dequantised(path, config, weights):
    """`weights`, with each matrix that the file does not hold in F32 replaced by its value."""
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    result = {name: tensor.clone() for name, tensor in weights.items()}
    for placement in placements(config, weights):
        tensor = stored[placement.name]
        if tensor.tensor_type != gguf.GGMLQuantizationType.F32:
            value = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
            result[placement.source][placement.index] = torch.from_numpy(value)
    return result


def encodings(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def _add_sizes(writer, text, mtp):
    writer.add_block_count(text["num_hidden_layers"] + mtp)
    if mtp:
        writer.add_nextn_predict_layers(1)
    for key, add in {
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "num_experts": writer.add_expert_count,
        "num_local_experts": writer.add_expert_count,
        "num_experts_per_tok": writer.add_expert_used_count,
        "moe_intermediate_size": writer.add_expert_feed_forward_length,
        "shared_expert_intermediate_size": writer.add_expert_shared_feed_forward_length,
        "attention_multiplier": writer.add_attention_scale,
        "embedding_multiplier": writer.add_embedding_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
        "full_attention_interval": writer.add_full_attention_interval,
        "linear_conv_kernel_dim": writer.add_ssm_conv_kernel,
        "linear_key_head_dim": writer.add_ssm_state_size,
        "linear_num_key_heads": writer.add_ssm_group_count,
        "linear_num_value_heads": writer.add_ssm_time_step_rank,
    }.items():
        if key in text:
            add(text[key])
    if "head_dim" in text:
        writer.add_key_length(text["head_dim"])
        writer.add_value_length(text["head_dim"])
    if "linear_value_head_dim" in text:
        writer.add_ssm_inner_size(text["linear_num_value_heads"] * text["linear_value_head_dim"])


def _add_rope(writer, text):
    if rope := text.get("rope_parameters"):
        writer.add_rope_freq_base(rope["rope_theta"])
        writer.add_rope_dimension_count(int(head_dim(text) * rope["partial_rotary_factor"]))
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
        return
    writer.add_rope_freq_base(text["rope_theta"])
    if text["model_type"] in ("llama", "granitemoe"):
        writer.add_rope_dimension_count(head_dim(text))
    scaling = text["rope_scaling"]
    if scaling and scaling["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(scaling["factor"])
        writer.add_rope_scaling_orig_ctx_len(scaling["original_max_position_embeddings"])
    elif scaling:
        writer.add_tensor("rope_freqs.weight", _llama3_divisors(text, scaling).numpy())


def _llama3_divisors(text, scaling):
    size = head_dim(text)
    wavelength = 2 * math.pi * text["rope_theta"] ** (torch.arange(0, size, 2) / size)
    turns = scaling["original_max_position_embeddings"] / wavelength
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return 1 / (kept + (1 - kept) / scaling["factor"])


def add_vocabulary(writer, text, tokenizer):
    ids = range(text["vocab_size"])
    added = tokenizer.get_added_tokens_decoder()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS.get(writer.arch, "qwen2"))
    writer.add_token_list([tokenizer.id_to_token(i) for i in ids])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in added else gguf.TokenType.NORMAL for i in ids]
    )
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(text["bos_token_id"])
    writer.add_eos_token_id(text["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)
