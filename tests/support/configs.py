"""config.json for small synthetic models, with the keys and nesting of the published ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    expert_width: int
    key_heads: int  # of a Gated DeltaNet layer
    state_dim: int
    experts: int = 11
    top_k: int = 3
    layers: int = 4
    vocab: int = 331


# Rows are a whole number of an encoding's blocks, and otherwise as far from round as they can be.
ODD = Sizes(84, 6, 2, 24, ffn=107, expert_width=43, key_heads=3, state_dim=22)
BY_16 = Sizes(176, 6, 2, 40, ffn=272, expert_width=144, key_heads=2, state_dim=40)
BY_32 = Sizes(160, 4, 2, 56, ffn=288, expert_width=96, key_heads=3, state_dim=32)
BY_256 = Sizes(512, 8, 2, 64, ffn=768, expert_width=256, key_heads=2, state_dim=128, experts=7)

# Far above any real model's, so that a norm with the wrong epsilon fails a comparison.
NORM_EPS = 0.01

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN_ROPE = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}


def text_config(config):
    return config.get("text_config", config)


def head_dim(config):
    text = text_config(config)
    return text.get("head_dim", text["hidden_size"] // text["num_attention_heads"])


def _decoder(sizes):
    return {
        "attention_bias": False,
        "attention_dropout": 0.0,
        "bos_token_id": sizes.vocab - 3,
        "eos_token_id": sizes.vocab - 1,
        "hidden_act": "silu",
        "hidden_size": sizes.hidden,
        "initializer_range": 0.02,
        "max_position_embeddings": 8192,
        "num_attention_heads": sizes.heads,
        "num_hidden_layers": sizes.layers,
        "num_key_value_heads": sizes.kv_heads,
        "rms_norm_eps": NORM_EPS,
        "tie_word_embeddings": False,
        "use_cache": True,
        "vocab_size": sizes.vocab,
    }


def llama(sizes=ODD, **changes):
    return _decoder(sizes) | {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "intermediate_size": sizes.ffn,
        "mlp_bias": False,
        "pretraining_tp": 1,
        "rope_scaling": None,
        "rope_theta": 500000.0,
        "torch_dtype": "bfloat16",
        **changes,
    }


def granitemoe(sizes=ODD):
    return _decoder(sizes) | {
        "architectures": ["GraniteMoeForCausalLM"],
        "model_type": "granitemoe",
        "attention_multiplier": 0.3125,
        "embedding_multiplier": 12.0,
        "intermediate_size": sizes.expert_width,
        "logits_scaling": 6.0,
        "num_experts_per_tok": sizes.top_k,
        "num_local_experts": sizes.experts,
        "output_router_logits": False,
        "residual_multiplier": 0.22,
        "rope_scaling": None,
        "rope_theta": 1500000.0,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
    }


def qwen3(sizes=ODD, **changes):
    return _decoder(sizes) | {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "head_dim": sizes.head_dim,
        "intermediate_size": sizes.ffn,
        "max_window_layers": sizes.layers,
        "rope_scaling": None,
        "rope_theta": 1000000,
        "sliding_window": None,
        "torch_dtype": "bfloat16",
        "use_sliding_window": False,
        **changes,
    }


def qwen3_moe(sizes=ODD, **changes):
    return qwen3(sizes) | {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "decoder_sparse_step": 1,
        "mlp_only_layers": [],
        "moe_intermediate_size": sizes.expert_width,
        "norm_topk_prob": True,
        "num_experts": sizes.experts,
        "num_experts_per_tok": sizes.top_k,
        "output_router_logits": False,
        **changes,
    }


def qwen3_5(sizes=ODD, value_heads_per_key=3, **changes):
    text = _hybrid_decoder(sizes, value_heads_per_key) | {
        "model_type": "qwen3_5_text",
        "intermediate_size": sizes.ffn,
        "output_gate_type": "swish",
        **changes,
    }
    return _with_vision("qwen3_5", "Qwen3_5ForConditionalGeneration", text)


def qwen3_5_moe(sizes=ODD, value_heads_per_key=2, **changes):
    text = _hybrid_decoder(sizes, value_heads_per_key) | {
        "model_type": "qwen3_5_moe_text",
        "moe_intermediate_size": sizes.expert_width,
        "num_experts": sizes.experts,
        "num_experts_per_tok": sizes.top_k,
        "output_router_logits": False,
        "shared_expert_intermediate_size": sizes.ffn,
        **changes,
    }
    return _with_vision("qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", text)


def glm_moe_dsa(layers=8, **changes):
    """Eight layers have every kind of layer, and a second indexer that is shared."""
    config = {
        "architectures": ["GlmMoeDsaForCausalLM"],
        "attention_bias": False,
        "attention_dropout": 0.0,
        "dtype": "bfloat16",
        "eos_token_id": [328, 330],
        "ep_size": 1,
        "first_k_dense_replace": min(3, layers // 2),
        "hidden_act": "silu",
        "hidden_size": 84,
        "index_head_dim": 48,
        "index_n_heads": 7,
        "index_share_for_mtp_iteration": True,
        "index_skip_topk_offset": 3,
        "index_topk": 21,
        "index_topk_freq": 4,
        "index_topk_pattern": None,
        "indexer_rope_interleave": True,
        "indexer_types": ["full" if i < 2 or i % 4 == 2 else "shared" for i in range(layers)],
        "initializer_range": 0.02,
        "intermediate_size": 107,
        "kv_lora_rank": 48,
        "max_position_embeddings": 1048576,
        "model_type": "glm_moe_dsa",
        "moe_intermediate_size": 43,
        "moe_layer_freq": 1,
        "moe_router_dtype": "float32",
        "n_group": 1,
        "n_routed_experts": 11,
        "n_shared_experts": 1,
        "norm_topk_prob": True,
        "num_attention_heads": 3,
        "num_experts_per_tok": 3,
        "num_hidden_layers": layers,
        "num_nextn_predict_layers": 1,
        "pad_token_id": 328,
        "pretraining_tp": 1,
        "q_lora_rank": 52,
        "qk_nope_head_dim": 24,
        "qk_rope_head_dim": 16,
        "rms_norm_eps": NORM_EPS,
        "rope_interleave": True,
        "rope_parameters": {"rope_theta": 8000000, "rope_type": "default"},
        "routed_scaling_factor": 2.5,
        "scoring_func": "sigmoid",
        "tie_word_embeddings": False,
        "topk_group": 1,
        "topk_method": "noaux_tc",
        "use_cache": True,
        "v_head_dim": 36,
        "vocab_size": 331,
    } | changes
    dense = config["first_k_dense_replace"]
    return {
        "head_dim": config["qk_nope_head_dim"],
        "mlp_layer_types": ["dense"] * dense + ["sparse"] * (layers - dense),
        "num_key_value_heads": config["num_attention_heads"],
        "qk_head_dim": config["qk_nope_head_dim"] + config["qk_rope_head_dim"],
    } | config


def deepseek_v4(ratios=(0, 4, 128, 4), dspark=False, **changes):
    """`dspark` gives the -0731 release. Constants are such that a wrong use of any shows."""
    config = {
        "architectures": ["DeepseekV4ForCausalLM"],
        "attention_bias": False,
        "attention_dropout": 0.0,
        "bos_token_id": 328,
        "compress_ratios": [*ratios, *[0] * (3 if dspark else 1)],
        "compress_rope_theta": 160000,
        "eos_token_id": 330,
        "expert_dtype": "fp4",
        "hc_eps": 0.03,
        "hc_mult": 4,
        "hc_sinkhorn_iters": 3,
        "head_dim": 80,
        "hidden_act": "silu",
        "hidden_size": 84,
        "index_head_dim": 32,
        "index_n_heads": 7,
        "index_topk": 9,
        "initializer_range": 0.02,
        "max_position_embeddings": 32768,
        "model_type": "deepseek_v4",
        "moe_intermediate_size": 43,
        "n_routed_experts": 11,
        "n_shared_experts": 1,
        "norm_topk_prob": True,
        "num_attention_heads": 6,
        "num_experts_per_tok": 3,
        "num_hash_layers": (len(ratios) + 1) // 2,
        "num_hidden_layers": len(ratios),
        "num_key_value_heads": 1,
        "num_nextn_predict_layers": 1,
        "o_groups": 3,
        "o_lora_rank": 22,
        "q_lora_rank": 52,
        "qk_rope_head_dim": 16,
        "rms_norm_eps": NORM_EPS,
        "rope_scaling": _deepseek_yarn(2048),
        "rope_theta": 10000,
        "routed_scaling_factor": 1.5,
        "scoring_func": "sqrtsoftplus",
        "sliding_window": 19,
        "swiglu_limit": 2.0,
        "tie_word_embeddings": False,
        "topk_method": "noaux_tc",
        "torch_dtype": "bfloat16",
        "use_cache": True,
        "vocab_size": 331,
    }
    if dspark:
        config |= {
            "dspark_block_size": 5,
            "dspark_markov_rank": 8,
            "dspark_noise_token_id": 327,
            "dspark_target_layer_ids": list(range(len(ratios)))[-3:],
        }
    return config | changes


def _deepseek_yarn(context):
    betas = {"beta_fast": 32, "beta_slow": 1}
    return betas | {"factor": 16, "original_max_position_embeddings": context, "type": "yarn"}


# Changes that give a head its published sizes and constants, and rows that every encoding can hold.
_BY_256 = {
    "hidden_size": 256,
    "index_head_dim": 128,
    "moe_intermediate_size": 256,
    "n_routed_experts": 5,
    "q_lora_rank": 128,
    "qk_rope_head_dim": 64,
}
GLM_HEADS = _BY_256 | {
    "intermediate_size": 256,
    "kv_lora_rank": 512,
    "num_attention_heads": 2,
    "qk_nope_head_dim": 192,
    "rms_norm_eps": 1e-5,
    "v_head_dim": 256,
}
DEEPSEEK_HEADS = _BY_256 | {
    "hc_eps": 1e-6,
    "hc_sinkhorn_iters": 20,
    "head_dim": 512,
    "max_position_embeddings": 1048576,
    "num_attention_heads": 4,
    "o_groups": 2,
    "o_lora_rank": 128,
    "rms_norm_eps": 1e-6,
    "rope_scaling": _deepseek_yarn(65536),
    "sliding_window": 128,
    "swiglu_limit": 10.0,
}


def _hybrid_decoder(sizes, value_heads_per_key):
    pairs = sizes.head_dim // 8
    return _decoder(sizes) | {
        "attn_output_gate": True,
        "dtype": "bfloat16",
        "full_attention_interval": 4,
        "head_dim": sizes.head_dim,
        "layer_types": [
            "full_attention" if layer % 4 == 3 else "linear_attention"
            for layer in range(sizes.layers)
        ],
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": sizes.state_dim,
        "linear_num_key_heads": sizes.key_heads,
        "linear_num_value_heads": sizes.key_heads * value_heads_per_key,
        "linear_value_head_dim": sizes.state_dim,
        "mamba_ssm_dtype": "float32",
        "mtp_num_hidden_layers": 1,
        "mtp_use_dedicated_embeddings": False,
        "pad_token_id": None,
        "partial_rotary_factor": 0.25,
        "rope_parameters": {
            "mrope_interleaved": True,
            "mrope_section": [(pairs + 2) // 3, (pairs + 1) // 3, pairs // 3],
            "partial_rotary_factor": 0.25,
            "rope_theta": 10000000,
            "rope_type": "default",
        },
    }


def _with_vision(model_type, architecture, text):
    return {
        "architectures": [architecture],
        "model_type": model_type,
        "text_config": text,
        "tie_word_embeddings": text["tie_word_embeddings"],
        "vision_config": {
            "depth": 1,
            "hidden_size": 12,
            "model_type": model_type,
            "num_heads": 3,
            "out_hidden_size": text["hidden_size"],
        },
    }
