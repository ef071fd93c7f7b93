"""Random F32 weights for a config, under the tensor names of the published checkpoints."""

import torch

from support.configs import head_dim, text_config


def random_weights(config):
    """Every parameter is random, and large enough to move the logits.

    Experts are fused, except in GLM and DeepSeek, which never publish them so.
    """
    return _builder(config).build()


def tensor_shapes(config):
    """Of the same tensors, for a config of any size."""
    builder = _builder(config)
    builder.normal = lambda name, shape, *_: builder.weights.update({name: shape})
    builder.choices = builder.normal
    return builder.build()


def _builder(config):
    kind = {"glm_moe_dsa": _Glm, "deepseek_v4": _DeepSeek}.get(config["model_type"], _Builder)
    return kind(config)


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


class _Glm(_Builder):
    def build(self):
        config = self.config
        self.normal("model.embed_tokens.weight", (config["vocab_size"], self.hidden), 0, 1)
        self.matrix("lm_head.weight", config["vocab_size"], self.hidden, gain=2)
        self.norm("model.norm", self.hidden)
        kinds = zip(config["indexer_types"], config["mlp_layer_types"], strict=True)
        for layer, (indexer, mlp) in enumerate([*kinds, ("full", "sparse")]):
            name = f"model.layers.{layer}"
            self.norm(f"{name}.input_layernorm", self.hidden)
            self.attention(f"{name}.self_attn")
            if indexer == "full":
                self.indexer(f"{name}.self_attn.indexer")
            self.norm(f"{name}.post_attention_layernorm", self.hidden)
            if mlp == "dense":
                self.mlp(f"{name}.mlp", config["intermediate_size"])
            else:
                self.experts(f"{name}.mlp")
        # The last of those layers is the draft head's.
        self.linear(f"{name}.eh_proj", self.hidden, 2 * self.hidden)
        for norm in ("enorm", "hnorm", "shared_head.norm"):
            self.norm(f"{name}.{norm}", self.hidden)
        return self.weights

    def attention(self, name):
        config = self.config
        heads, value = config["num_attention_heads"], config["v_head_dim"]
        plain, rotary = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
        rank, latent = config["q_lora_rank"], config["kv_lora_rank"]
        self.linear(f"{name}.q_a_proj", rank, self.hidden)
        self.norm(f"{name}.q_a_layernorm", rank)
        self.linear(f"{name}.q_b_proj", heads * (plain + rotary), rank)
        self.linear(f"{name}.kv_a_proj_with_mqa", latent + rotary, self.hidden)
        self.norm(f"{name}.kv_a_layernorm", latent)
        self.linear(f"{name}.kv_b_proj", heads * (plain + value), latent)
        self.linear(f"{name}.o_proj", self.hidden, heads * value)

    def indexer(self, name):
        heads, size = self.config["index_n_heads"], self.config["index_head_dim"]
        self.linear(f"{name}.wq_b", heads * size, self.config["q_lora_rank"])
        # So small that the norm's epsilon, which no config gives, counts.
        self.matrix(f"{name}.wk.weight", size, self.hidden, gain=0.005)
        self.norm(f"{name}.k_norm", size)
        self.normal(f"{name}.k_norm.bias", (size,), 0, 0.3)
        self.linear(f"{name}.weights_proj", heads, self.hidden)

    def experts(self, name):
        count, width = self.config["n_routed_experts"], self.config["moe_intermediate_size"]
        self.linear(f"{name}.gate", count, self.hidden)
        # As in the real model, the offset is so large that BF16 would lose much of the spread.
        self.normal(f"{name}.gate.e_score_correction_bias", (count,), 6.94, 0.05)
        for expert in range(count):
            self.mlp(f"{name}.experts.{expert}", width)
        self.mlp(f"{name}.shared_experts", width * self.config["n_shared_experts"])


class _DeepSeek(_Builder):
    def build(self):
        config = self.config
        self.normal("embed.weight", (config["vocab_size"], self.hidden), 0, 1)
        self.matrix("head.weight", config["vocab_size"], self.hidden, gain=2)
        self.last_norm("")
        layers = config["num_hidden_layers"]
        for layer, ratio in enumerate(config["compress_ratios"]):
            name = f"layers.{layer}" if layer < layers else f"mtp.{layer - layers}"
            for part in ("attn", "ffn"):
                self.mixer(f"{name}.hc_{part}", rows=24, scales=3)
                self.norm(f"{name}.{part}_norm", self.hidden)
            self.compressed_attention(f"{name}.attn", ratio)
            self.experts(f"{name}.ffn", hashed=layer < config["num_hash_layers"])
        self.draft_head(name)
        return self.weights

    def last_norm(self, prefix):
        self.mixer(f"{prefix}hc_head", rows=4, scales=1)
        self.norm(f"{prefix}norm", self.hidden)

    def mixer(self, name, rows, scales):
        self.matrix(f"{name}_fn", rows, 4 * self.hidden)
        self.normal(f"{name}_base", (rows,), 0, 1.5)
        self.normal(f"{name}_scale", (scales,), 0.8, 0.25)

    def compressed_attention(self, name, ratio):
        config = self.config
        heads, size, rank = config["num_attention_heads"], config["head_dim"], config["q_lora_rank"]
        outputs = config["o_groups"] * config["o_lora_rank"]
        self.linear(f"{name}.wq_a", rank, self.hidden)
        self.norm(f"{name}.q_norm", rank)
        self.matrix(f"{name}.wq_b.weight", heads * size, rank, gain=0.5)
        self.linear(f"{name}.wkv", size, self.hidden)
        self.norm(f"{name}.kv_norm", size)
        self.normal(f"{name}.attn_sink", (heads,), 2, 1.5)
        self.linear(f"{name}.wo_a", outputs, heads * size // config["o_groups"])
        # A mean over many entries is small.
        self.matrix(f"{name}.wo_b.weight", self.hidden, outputs, gain=3)
        if ratio:
            self.compressor(f"{name}.compressor", ratio, size)
        if ratio == 4:
            heads, size = config["index_n_heads"], config["index_head_dim"]
            self.linear(f"{name}.indexer.wq_b", heads * size, rank)
            self.linear(f"{name}.indexer.weights_proj", heads, self.hidden)
            self.compressor(f"{name}.indexer.compressor", ratio, size)

    def compressor(self, name, ratio, size):
        width = 2 * size if ratio == 4 else size
        self.linear(f"{name}.wkv", width, self.hidden)
        self.linear(f"{name}.wgate", width, self.hidden)
        self.normal(f"{name}.ape", (ratio, width), 0, 1)
        self.norm(f"{name}.norm", size)

    def experts(self, name, hashed):
        config = self.config
        count, width = config["n_routed_experts"], config["moe_intermediate_size"]
        self.matrix(f"{name}.gate.weight", count, self.hidden, gain=2)
        if hashed:
            shape = (config["vocab_size"], config["num_experts_per_tok"])
            self.choices(f"{name}.gate.tid2eid", shape, count)
        else:
            self.normal(f"{name}.gate.bias", (count,), 6.94, 0.1)
        # About a fifth of the activations pass the limit.
        limit = config["swiglu_limit"]
        for expert in [*(f"experts.{i}" for i in range(count)), "shared_experts"]:
            self.matrix(f"{name}.{expert}.w1.weight", width, self.hidden, gain=0.75 * limit)
            self.matrix(f"{name}.{expert}.w3.weight", width, self.hidden, gain=0.75 * limit)
            self.matrix(f"{name}.{expert}.w2.weight", self.hidden, width, gain=2 / limit**2)

    def choices(self, name, shape, count):
        order = torch.rand(shape[0], count, generator=self.generator).argsort()
        self.weights[name] = order[:, : shape[1]].clone()

    def draft_head(self, last):
        """What it has beside its blocks."""
        self.last_norm(f"{last}.")
        if rank := self.config.get("dspark_markov_rank"):
            self.linear("mtp.0.main_proj", self.hidden, 3 * self.hidden)
            self.norm("mtp.0.main_norm", self.hidden)
            self.linear(f"{last}.confidence_head.proj", 1, self.hidden + rank)
            for table in ("markov_w1", "markov_w2"):
                self.linear(f"{last}.markov_head.{table}", self.config["vocab_size"], rank)
        else:
            for source in "eh":
                self.linear(f"mtp.0.{source}_proj", self.hidden, self.hidden)
                self.norm(f"mtp.0.{source}norm", self.hidden)
