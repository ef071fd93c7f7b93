"""The three kinds of draft head in PyTorch, around one of transformers' own decoder layers."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

from support.configs import text_config
from support.reference import assert_close, random_tokens
from support.safetensors_folder import write_folder
from support.sparse_reference import SparseReference


def draft_logits(config, weights, prompt, following):
    """For the token after each of `following`, which go on from `prompt`."""
    kind = {"glm_moe_dsa": _Glm, "deepseek_v4": _DeepSeek}.get(config["model_type"], _Qwen)
    head = kind(config, weights)
    with torch.inference_mode():
        hidden, _ = head.run(_load(config, weights), prompt)
        layer = _load(*head.as_model())
        tokens, rows = [*prompt[1:]], []
        for token in following:
            tokens.append(token)
            embedded = weights[head.embedding][tokens]
            result, logits = head.run(layer, tokens, head.enter(embedded, hidden))
            hidden = torch.cat([hidden, result[-1:]])
            rows.append(logits[-1])
        return torch.stack(rows).numpy()


def assert_drafts_match(build_dir, folder, config, weights):
    """The head of the model in `folder` computes what PyTorch does with these weights."""
    prompt, following = random_tokens(331, 37), random_tokens(331, 4, seed=1)
    case = {"model": str(folder), "prompt": prompt, "following": following, "reference": True}
    output = subprocess.check_output(
        [build_dir / "tests" / "draft_probe"], input=json.dumps(case).encode()
    )
    assert_close(np.array(json.loads(output)), draft_logits(config, weights, prompt, following))


def _load(config, weights):
    with tempfile.TemporaryDirectory() as parent:
        return SparseReference(write_folder(Path(parent) / "model", config, weights)).model


class _Head:
    norm_offset = 0

    def __init__(self, config, weights):
        self.config, self.weights = config, weights

    def norm(self, name, x):
        epsilon = text_config(self.config)["rms_norm_eps"]
        scale = self.norm_offset + self.weights[f"{name}.weight"]
        return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * scale

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T

    def renamed(self, old, new, without=()):
        return {
            new + name.removeprefix(old): tensor
            for name, tensor in self.weights.items()
            if name.startswith(old) and not name.removeprefix(old).startswith(without)
        }

    def run(self, model, tokens, residual=None):
        """What a draft head reads of `model`, and its logits, if it starts from `residual`."""
        seen = []
        hooks = [self.tap(model.model).register_forward_hook(lambda *call: seen.append(call[2]))]
        if residual is not None:
            first = model.model.layers[0]
            hooks.append(first.register_forward_pre_hook(lambda _, x: (residual[None], *x[1:])))
        logits = model(torch.tensor([tokens]), use_cache=False).logits[0]
        for hook in hooks:
            hook.remove()
        return seen[0][0], logits

    def tap(self, decoder):
        return decoder.norm


class _Qwen(_Head):
    embedding = "model.language_model.embed_tokens.weight"
    norm_offset = 1

    def enter(self, embedded, hidden):
        halves = [
            self.norm("mtp.pre_fc_norm_embedding", embedded),
            self.norm("mtp.pre_fc_norm_hidden", hidden),
        ]
        return self.linear("mtp.fc", torch.cat(halves, -1))

    def as_model(self):
        text = self.config["text_config"]
        text = text | {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
        weights = self.renamed("mtp.", "model.language_model.", without=("fc", "pre_fc"))
        shared = {name: self.weights[name] for name in (self.embedding, "lm_head.weight")}
        return self.config | {"text_config": text}, weights | shared


class _Glm(_Head):
    embedding = "model.embed_tokens.weight"

    @property
    def layer(self):
        return f"model.layers.{self.config['num_hidden_layers']}."

    def enter(self, embedded, hidden):
        halves = [
            self.norm(f"{self.layer}enorm", embedded),
            self.norm(f"{self.layer}hnorm", hidden),
        ]
        return self.linear(f"{self.layer}eh_proj", torch.cat(halves, -1))

    def as_model(self):
        config = self.config | {
            "num_hidden_layers": 1,
            "first_k_dense_replace": 0,
            "indexer_types": ["full"],
            "mlp_layer_types": ["sparse"],
        }
        own = ("enorm", "hnorm", "eh_proj", "shared_head")
        weights = self.renamed(self.layer, "model.layers.0.", without=own)
        shared = {name: self.weights[name] for name in (self.embedding, "lm_head.weight")}
        return config, weights | shared | self.renamed(f"{self.layer}shared_head.", "model.")


class _DeepSeek(_Head):
    embedding = "embed.weight"

    def tap(self, decoder):
        return decoder.layers[-1]

    def enter(self, embedded, streams):
        token = self.linear("mtp.0.e_proj", self.norm("mtp.0.enorm", embedded))
        return token[:, None] + self.linear("mtp.0.h_proj", self.norm("mtp.0.hnorm", streams))

    def as_model(self):
        config = self.config | {
            "num_hidden_layers": 1,
            "num_hash_layers": 0,
            "compress_ratios": [0, 0],
        }
        own = ("enorm", "hnorm", "e_proj", "h_proj", "norm", "hc_head")
        weights = self.renamed("mtp.0.", "layers.0.", without=own)
        weights |= self.renamed("mtp.0.hc_head", "hc_head") | self.renamed("mtp.0.norm", "norm")
        return config, weights | {
            name: self.weights[name] for name in (self.embedding, "head.weight")
        }
