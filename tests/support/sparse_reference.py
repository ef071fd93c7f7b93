"""transformers as the reference for GLM and DeepSeek, which choose keys as well as experts."""

import inspect
import sys
import textwrap

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from support.reference import TIE, Expected, Reference, random_tokens


class SparseReference(Reference):
    def __init__(self, folder):
        super().__init__(folder)
        self.source = sys.modules[type(self.model).__module__]
        # transformers leaves these at 1e-6, where vLLM and SGLang follow the config.
        for name, module in self.model.named_modules():
            if name.endswith(("q_a_layernorm", "kv_a_layernorm")):
                module.variance_epsilon = self.model.config.rms_norm_eps

    def logits_and_margins(self, tokens):
        with _Margins(len(tokens)) as margins:
            return self.logits(tokens), margins.least

    def expect(self, count=75):
        """Random tokens on which no choice comes near a tie, and their logits.

        Nearly every long prompt has one, so the first token with a tie is drawn again.
        """
        vocab = self.model.config.vocab_size
        tokens = random_tokens(vocab, count)
        for replacement in random_tokens(vocab, 50, seed=1):
            logits, margins = self.logits_and_margins(tokens)
            ties = np.flatnonzero(margins < TIE)
            if not ties.size:
                return Expected(tokens, logits)
            tokens[ties[0]] = replacement
        raise AssertionError("the ties do not end")

    def rewrite(self, monkeypatch, function, old, new):
        """Changes the source of one of the model's functions, until the test ends."""
        *owners, name = function.split(".")
        owner = getattr(self.source, owners[0]) if owners else self.source
        text = textwrap.dedent(inspect.getsource(getattr(owner, name)))
        text = text[text.index("def ") :]  # its decorators would look for the source in turn
        assert old in text, f"{function} has changed"
        defined = {}
        exec(text.replace(old, new), vars(self.source), defined)
        monkeypatch.setattr(owner, name, defined[name])


class _Margins(TorchFunctionMode):
    """For each token, the least by which any top-k preferred its last choice to the next."""

    def __init__(self, count):
        super().__init__()
        self.least = np.full(count, np.inf)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function in (torch.topk, torch.Tensor.topk):
            count = result.indices.shape[-1]
            if count < args[0].shape[-1]:
                best = args[0].reshape(len(self.least), -1).topk(count + 1).values
                visible = best[:, -1] > -1e30
                margin = torch.where(visible, best[:, -2] - best[:, -1], torch.inf)
                self.least = np.minimum(self.least, margin.numpy())
        return result
