"""The rounding that DeepSeek-V4 was trained with, in NumPy. transformers has none of it."""

import numpy as np
import torch


def nearest(x, mantissa_bits, least_exponent):
    """The nearest number of a binary floating-point format, with ties to even."""
    exponent = np.maximum(np.frexp(x)[1] - 1, least_exponent)
    step = np.ldexp(1.0, exponent - mantissa_bits)
    return np.rint(x / step) * step


def power_of_two(scale):
    return np.exp2(np.ceil(np.log2(scale)))


def in_groups(x, group, largest, floor, number, scaling):
    groups = x.reshape(*x.shape[:-1], x.shape[-1] // group, group)
    scale = scaling(np.maximum(np.abs(groups).max(-1, keepdims=True), floor) / largest)
    return (nearest(groups / scale, *number) * scale).reshape(x.shape)


def fp8(x, group=64, scaling=power_of_two):
    return in_groups(x, group, 448, 1e-4, (3, -6), scaling)


def fp4(x, group=32, scaling=power_of_two):
    return in_groups(x, group, 6, 6 * 2.0**-126, (1, 0), scaling)


def bf16(x):
    return nearest(x, 7, -126)


def hadamard(x):
    matrix = np.ones((1, 1))
    while len(matrix) < x.shape[-1]:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return x @ matrix / np.sqrt(len(matrix))


def indexed(x):
    return fp4(hadamard(x))


def apply(monkeypatch, reference, plain=fp8, rotary=bf16, query=indexed, key=indexed):
    """Has transformers round attention's entries, and the indexer's queries and keys."""
    source, width = reference.source, reference.model.config.qk_rope_head_dim
    attend, score = source.eager_attention_forward, source.DeepseekV4IndexerScorer.forward

    def through(rounding, tensor):
        return torch.from_numpy(rounding(tensor.double().numpy())).float()

    def attend_rounded(module, queries, entries, _, *rest, **options):
        parts = through(plain, entries[..., :-width]), through(rotary, entries[..., -width:])
        entries = torch.cat(parts, dim=-1)
        return attend(module, queries, entries, entries, *rest, **options)

    def score_rounded(module, queries, keys, hidden):
        return score(module, through(query, queries), through(key, keys), hidden)

    monkeypatch.setattr(source, "eager_attention_forward", attend_rounded)
    monkeypatch.setattr(source.DeepseekV4IndexerScorer, "forward", score_rounded)
