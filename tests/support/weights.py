"""Random F32 weights for a config, under the tensor names of the published checkpoints."""

import torch

from support.configs import head_dim, text_config


def random_weights(config):
    """Every parameter is random, and large enough to move the logits. Experts are fused."""
    return _Builder(config).build()


def separate_experts(weights):
    """The same weights with three tensors for each expert, as FP8 and NVFP4 releases have."""
    result = {}
    for name, tensor in weights.items():
        prefix, _, leaf = name.rpartition(".")
        if not prefix.endswith(".experts") or name.startswith("mtp."):
            result[name] = tensor
            continue
        projections = ["gate_proj", "up_proj"] if leaf == "gate_up_proj" else [leaf]
        for expert, matrix in enumerate(tensor):
            for projection, part in zip(projections, matrix.chunk(len(projections)), strict=True):
                result[f"{prefix}.{expert}.{projection}.weight"] = part.clone()
    return result


def cast(weights, dtype):
    return {name: tensor.to(dtype) for name, tensor in weights.items()}


class _Builder:
    def __init__(self, config):
        self.config = text_config(config)
        self.family = config["model_type"]
        self.hybrid = self.family.startswith("qwen3_5")
        self.hidden = self.config["hidden_size"]
        self.generator = torch.Generator().manual_seed(1)
        self.weights = {}

    def build(self):
        config = self.config
        root = "model.language_model" if self.hybrid else "model"
        table = (config["vocab_size"], self.hidden)
        if config["tie_word_embeddings"]:
            # A large tied table would predict its own input, whatever the layers did.
            multiplier = config.get("embedding_multiplier", 1)
            self.matrix(f"{root}.embed_tokens.weight", *table, gain=2 / multiplier)
        else:
            self.normal(f"{root}.embed_tokens.weight", table, 0, 1)
            self.matrix("lm_head.weight", *table, gain=2)
        for layer in range(config["num_hidden_layers"]):
            self.layer(
                f"{root}.layers.{layer}",
                recurrent=self.hybrid and config["layer_types"][layer] == "linear_attention",
                dense=layer in config.get("mlp_only_layers", []),
            )
        self.norm(f"{root}.norm", self.hidden)
        if self.family == "granitemoe":
            # This undoes the multipliers. Its mixed signs keep the input from being predicted.
            size = config["embedding_multiplier"] * config["logits_scaling"]
            self.normal(f"{root}.norm.weight", (self.hidden,), 0, size)
        if self.hybrid:
            self.unused_towers()
        return self.weights

    def layer(self, name, recurrent=False, dense=False):
        self.norm(f"{name}.input_layernorm", self.hidden)
        if recurrent:
            self.delta_net(f"{name}.linear_attn")
        else:
            self.attention(f"{name}.self_attn")
        self.norm(f"{name}.post_attention_layernorm", self.hidden)
        if self.family == "granitemoe":
            self.granite_experts(f"{name}.block_sparse_moe")
        elif "num_experts" in self.config and not dense:
            self.qwen_experts(f"{name}.mlp")
        else:
            self.mlp(f"{name}.mlp", self.config["intermediate_size"])

    def attention(self, name):
        size, bias = head_dim(self.config), self.config["attention_bias"]
        queries = self.config["num_attention_heads"] * size
        keys = self.config["num_key_value_heads"] * size
        self.linear(f"{name}.q_proj", queries * (2 if self.hybrid else 1), self.hidden, bias)
        self.linear(f"{name}.k_proj", keys, self.hidden, bias)
        self.linear(f"{name}.v_proj", keys, self.hidden, bias)
        self.linear(f"{name}.o_proj", self.hidden, queries, bias)
        if self.family.startswith("qwen"):
            self.norm(f"{name}.q_norm", size)
            self.norm(f"{name}.k_norm", size)

    def delta_net(self, name):
        config = self.config
        heads = config["linear_num_value_heads"]
        values = heads * config["linear_value_head_dim"]
        channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
        self.linear(f"{name}.in_proj_qkv", channels, self.hidden)
        self.linear(f"{name}.in_proj_z", values, self.hidden)
        self.linear(f"{name}.in_proj_a", heads, self.hidden)
        self.linear(f"{name}.in_proj_b", heads, self.hidden)
        self.normal(
            f"{name}.conv1d.weight", (channels, 1, config["linear_conv_kernel_dim"]), 0, 0.5
        )
        # Some heads forget within a few tokens and some remember hundreds.
        self.normal(f"{name}.A_log", (heads,), -1.5, 1.5)
        self.normal(f"{name}.dt_bias", (heads,), -1, 1)
        self.normal(f"{name}.norm.weight", (config["linear_value_head_dim"],), 1, 0.3)
        self.linear(f"{name}.out_proj", self.hidden, values)

    def mlp(self, name, width):
        bias = self.config.get("mlp_bias", False)
        self.linear(f"{name}.gate_proj", width, self.hidden, bias)
        self.linear(f"{name}.up_proj", width, self.hidden, bias)
        self.linear(f"{name}.down_proj", self.hidden, width, bias)

    def qwen_experts(self, name):
        count, width = self.config["num_experts"], self.config["moe_intermediate_size"]
        self.matrix(f"{name}.gate.weight", count, self.hidden, gain=2)
        self.matrix(f"{name}.experts.gate_up_proj", count, 2 * width, self.hidden)
        self.matrix(f"{name}.experts.down_proj", count, self.hidden, width)
        if self.hybrid:
            self.mlp(f"{name}.shared_expert", self.config["shared_expert_intermediate_size"])
            self.linear(f"{name}.shared_expert_gate", 1, self.hidden)

    def granite_experts(self, name):
        count, width = self.config["num_local_experts"], self.config["intermediate_size"]
        self.matrix(f"{name}.router.layer.weight", count, self.hidden, gain=2)
        self.matrix(f"{name}.input_linear.weight", count, 2 * width, self.hidden)
        self.matrix(f"{name}.output_linear.weight", count, self.hidden, width)

    def unused_towers(self):
        """The multi-token head and part of the vision tower, which a loader must pass over."""
        self.linear("mtp.fc", self.hidden, 2 * self.hidden)
        for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
            self.norm(f"mtp.{norm}", self.hidden)
        self.layer("mtp.layers.0")
        self.normal("model.visual.patch_embed.proj.weight", (12, 3, 2, 16, 16), 0, 1)
        self.linear("model.visual.blocks.0.attn.qkv", 36, 12, bias=True)
        self.norm("model.visual.merger.norm", 12)

    def linear(self, name, rows, cols, bias=False):
        self.matrix(f"{name}.weight", rows, cols)
        if bias:
            self.normal(f"{name}.bias", (rows,), 0, 0.3)

    def norm(self, name, size):
        self.normal(f"{name}.weight", (size,), 0 if self.hybrid else 1, 0.3)

    def matrix(self, name, *shape, gain=1):
        self.normal(name, shape, 0, gain * shape[-1] ** -0.5)

    def normal(self, name, shape, mean, deviation):
        self.weights[name] = torch.normal(mean, deviation, shape, generator=self.generator)
