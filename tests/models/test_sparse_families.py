"""`--reference` gives transformers' logits for GLM and DeepSeek, on synthetic checkpoints.

Prompts outrun the window, the indexer's top-k and a block of 128, and chunks cut through blocks.
"""

import re
from functools import cache

import numpy as np
import pytest

from support import configs, llama_cpp, trained_rounding
from support.reference import TIE, assert_close, assert_matches, kl_divergence, random_tokens
from support.releases import DEEPSEEK_RELEASES, GLM_RELEASES
from support.safetensors_folder import write_folder
from support.sparse_gguf import DEEPSEEK_MIXES, GLM_MIXES, write_sparse_gguf
from support.sparse_reference import SparseReference
from support.weights import random_weights

GLM, DEEPSEEK = configs.glm_moe_dsa(), configs.deepseek_v4()
FAMILIES = {
    "glm": GLM,
    "glm-own-pattern": configs.glm_moe_dsa(
        4, indexer_types=["full", "shared", "full", "shared"], norm_topk_prob=False
    ),
    "glm-pattern-by-frequency": {
        key: GLM[key] for key in GLM.keys() - {"indexer_types", "mlp_layer_types"}
    },
    "deepseek": DEEPSEEK,
    "deepseek-0731": configs.deepseek_v4((0, 0, 4, 128, 4), dspark=True, sliding_window=128),
}


def write_model(folder, config):
    return write_folder(folder / "model", config, random_weights(config))


@pytest.mark.parametrize("name", FAMILIES)
def test_family(spillway, tmp_path, name):
    config = FAMILIES[name]
    weights = random_weights(GLM if "frequency" in name else config)
    model = write_folder(tmp_path / "model", config, weights, shards=3)
    expected = SparseReference(model).expect(270 if "deepseek" in name else 140)
    assert_matches(spillway, model, expected, chunks=[1, 2, 7, 127, 512])


def test_hash_table_that_names_an_expert_twice(spillway, tmp_path):
    weights = random_weights(DEEPSEEK)
    table = weights["layers.0.ffn.gate.tid2eid"]
    table[::2, 2] = table[::2, 0]
    model = write_folder(tmp_path / "model", DEEPSEEK, weights)
    assert_matches(spillway, model, SparseReference(model).expect(30), chunks=[1, 30])


@pytest.mark.parametrize(
    ("config", "count"),
    [(configs.glm_moe_dsa(4), 40), (configs.deepseek_v4((0, 4, 128)), 130)],
    ids=["glm", "deepseek"],
)
def test_family_on_the_standin(on_standin, tmp_path, config, count):
    model = write_model(tmp_path, config)
    # A prompt's kernels twice, and then a generated token's.
    assert_matches(on_standin, model, SparseReference(model).expect(count + 1), [count // 2])


@pytest.mark.parametrize(
    "config",
    [
        configs.glm_moe_dsa(
            3, **configs.GLM_HEADS, index_topk=3, indexer_types=["full", "shared", "shared"]
        ),
        configs.deepseek_v4((4, 0, 4), **configs.DEEPSEEK_HEADS, index_topk=1),
    ],
    ids=["glm", "deepseek"],
)
def test_every_share_of_the_layers_on_the_standin(on_standin, tmp_path, config):
    """The choice of keys and the four streams cross from the CPU's layers to the card's."""
    model = write_model(tmp_path, config)
    expected = SparseReference(model).expect(9)
    flags = {"device": "cuda", "context": 16, "reference": True, "prefill_chunk": 8}
    ids = on_standin.token_file(expected.tokens)
    refusal = on_standin.refusal("score", model, token_ids=ids, vram="1M", **flags)
    least = int(re.search(r"it needs --vram (\d+)M", refusal)[1])
    whole = on_standin.score(model, token_ids=ids, vram=f"{least}M", **flags)
    assert_close(whole.logits, expected.logits)
    enough = int(re.search(r"fit with --vram (\d+)M", whole.device)[1])
    on_cpu = set()
    for share in (0.85, 0.7, 0.55):
        vram = f"{least + round(share * (enough - least))}M"
        score = on_standin.score(model, token_ids=ids, vram=vram, **flags)
        assert_close(score.logits, expected.logits)
        on_cpu |= set(re.findall(r"(\d) of 3 layers on the CPU", score.device))
    assert {"1", "2"} <= on_cpu


@pytest.mark.parametrize(
    "config",
    [
        configs.glm_moe_dsa(1, index_topk=2048, num_attention_heads=1),
        configs.deepseek_v4([4], index_topk=512, num_attention_heads=3, sliding_window=128),
        configs.deepseek_v4([128], num_attention_heads=3, sliding_window=200),
    ],
    ids=["glm", "deepseek-4", "deepseek-128"],
)
def test_past_the_published_top_k(spillway, tmp_path, config):
    """So many choices have ties. With one layer, a tie touches no token but its own."""
    model, tokens = write_model(tmp_path, config), random_tokens(331, 2300)
    expected, margins = SparseReference(model).logits_and_margins(tokens)
    clear = margins > 3 * TIE  # transformers' angles are F32, and this far on it shows
    assert clear[2100:].mean() > 0.7
    score = spillway.score(model, tokens, reference=True, prefill_chunk=1001)
    assert_close(score.logits[clear], expected[clear])


def test_glm_without_indexers_runs_as_far_as_their_top_k(spillway, tmp_path):
    """colibri converts them in a pass of their own, which may have been left out."""
    weights, top_k = random_weights(GLM), GLM["index_topk"]
    stored = {name: tensor for name, tensor in weights.items() if ".indexer." not in name}
    model = write_folder(tmp_path / "model", GLM, stored)
    assert_matches(spillway, model, SparseReference.of_weights(GLM, weights).expect(top_k), [8])
    done = spillway.call("score", model, token_ids=spillway.token_file([7] * (top_k + 1)))
    assert (done.returncode, done.stdout) == (1, "")
    assert f"no indexer tensors, so its context ends at {top_k} tokens" in done.stderr


EVERY_LAYER = {"indexer_types": ["full"] * 8}
OWN_PATTERN = {"indexer_types": ["full", "shared"] * 4}
# The config, changes to it for the tensors that the file holds, and changes to the file's keys.
GGUF_FILES = {
    "glm-unmarked": (GLM, EVERY_LAYER, {}),
    "glm-without-spare-indexers": (GLM, {}, {}),
    "glm-marked": (GLM | OWN_PATTERN, EVERY_LAYER, {"attention.indexer.types": [True, False] * 4}),
    "glm-without-draft": (GLM, {}, {"block_count": 8, "nextn_predict_layers": None}),
    "glm-5.1": (GLM | EVERY_LAYER | {"max_position_embeddings": 202752}, {}, {}),
    "deepseek": (DEEPSEEK, {}, {}),
    "deepseek-antirez": (
        DEEPSEEK,
        {},
        {"nextn_predict_layers": 1, "swiglu_clamp_shexp": None, "vocab_size": 331},
    ),
}


def f32_gguf(folder, name):
    config, stored, keys = GGUF_FILES[name]
    weights = random_weights(config | stored)
    used = {name: weights[name] for name in random_weights(config)}
    if keys.get("block_count"):
        weights = {name: tensor for name, tensor in weights.items() if ".layers.8." not in name}
    split = 0 if keys else 40
    path, _ = write_sparse_gguf(folder / "model.gguf", config, weights, keys=keys, split=split)
    return path, SparseReference.of_weights(config, used)


@pytest.mark.parametrize("name", GGUF_FILES)
def test_gguf(spillway, tmp_path, name):
    path, reference = f32_gguf(tmp_path, name)
    assert_matches(spillway, path, reference.expect(140 if "deepseek" in name else 50), [1, 37])


def test_llama_cpp_reads_glm_as_meant(tmp_path):
    """This llama.cpp runs no indexer, so the prompt is within the top-k. It has no DeepSeek-V4."""
    path, reference = f32_gguf(tmp_path, "glm-unmarked")
    expected = reference.expect(GLM["index_topk"])
    assert_close(llama_cpp.logits(path, expected.tokens, exact=True), expected.logits)


GLM_HEADS = configs.glm_moe_dsa(4, **configs.GLM_HEADS, first_k_dense_replace=2)
DEEPSEEK_HEADS = configs.deepseek_v4((4, 128), **configs.DEEPSEEK_HEADS)
DSPARK_HEADS = configs.deepseek_v4((0, 4, 128), dspark=True, **configs.DEEPSEEK_HEADS)
ENCODINGS = {
    **{f"glm-{name}": (GLM_HEADS, form) for name, form in (GLM_RELEASES | GLM_MIXES).items()},
    **{
        f"deepseek-{name}": (DEEPSEEK_HEADS, form)
        for name, form in (DEEPSEEK_RELEASES | DEEPSEEK_MIXES).items()
    },
    "deepseek-0731-fp4": (DSPARK_HEADS, DEEPSEEK_RELEASES["fp4"]),
}


def as_colibri_names_them(model):
    (model / "model.safetensors.index.json").unlink()
    names = ["out-00000", "out-00001", "out-idx-00000", "out-mtp-00000"]
    for file, name in zip(sorted(model.glob("*.safetensors")), names, strict=True):
        file.rename(file.with_stem(name))


@pytest.fixture(scope="module", params=ENCODINGS)
def encoded(request, tmp_path_factory):
    """A model with heads of the published sizes, and transformers on the values that it holds."""
    (config, form), folder = ENCODINGS[request.param], tmp_path_factory.mktemp(request.param)
    weights = random_weights(config)
    if isinstance(form, dict):
        model, values = write_sparse_gguf(folder / "model.gguf", config, weights, mix=form)
    else:
        published, stored, values = form.encode(config, weights)
        model = write_folder(folder / "model", published, stored, shards=4)
        if "colibri" in request.param:
            as_colibri_names_them(model)
    reference = SparseReference.of_weights(config, values)
    return model, reference, reference.expect(140 if "deepseek" in request.param else 40)


def test_encoding(spillway, encoded):
    model, _, expected = encoded
    assert_matches(spillway, model, expected, chunks=[37])
    assert_matches(spillway, model, expected, chunks=[1], count=6)


def test_encoding_on_the_standin(on_standin, encoded):
    model, _, expected = encoded
    assert_matches(on_standin, model, expected, chunks=[4], count=5)


@cache
def unquantised(name):
    config = ENCODINGS[name][0]
    return SparseReference.of_weights(config, random_weights(config))


def test_fast_path_costs_far_less_than_the_encoding_did(on_sse2, monkeypatch, request, encoded):
    assert_costs_far_less(*costs(on_sse2, monkeypatch, request, encoded))


@pytest.mark.parametrize("encoded", ["glm-nvfp4", "deepseek-fp4"], indirect=True)
def test_so_it_does_on_the_standin(on_standin, monkeypatch, request, encoded):
    assert_costs_far_less(*costs(on_standin, monkeypatch, request, encoded, 26, prefill_chunk=25))


def test_dot_product_instructions_cost_little(spillway, monkeypatch, request, encoded):
    """They round activations to BF16 or to 8 bits, as coarsely as the finest weights are."""
    ours, _ = costs(spillway, monkeypatch, request, encoded)
    assert np.median(ours) < 0.003


def costs(spillway, monkeypatch, request, encoded, count=None, **flags):
    """Each token's KL divergence from the engine's rounding, and from the weights' encoding."""
    model, reference, expected = encoded
    tokens, original = expected.tokens[:count], unquantised(request.node.callspec.params["encoded"])
    if reference.model.config.model_type == "deepseek_v4":
        trained_rounding.apply(monkeypatch, reference)
    exact = reference.logits(tokens)
    encoding = kl_divergence(original.logits(tokens), exact)
    ours = kl_divergence(exact, spillway.score(model, tokens, **flags).logits)
    print(f"KL median {np.median(ours):.2g} against {np.median(encoding):.2g}", end=", ")
    print(f"mean {ours.mean():.2g} against {encoding.mean():.2g}")
    return ours, encoding


def assert_costs_far_less(ours, encoding):
    assert ours.mean() < encoding.mean() / 4
    assert np.median(ours) < np.median(encoding) / 20


@pytest.mark.parametrize("mix", [*GLM_MIXES, "BF16"])
def test_fast_path_is_no_further_than_llama_cpp(spillway, tmp_path, mix):
    """This llama.cpp runs no indexer, so the prompt is within the top-k."""
    config = GLM_HEADS | {"index_topk": 128, "indexer_types": ["full"] * 4}
    types = GLM_MIXES.get(mix) or dict.fromkeys(GLM_MIXES["Q4_K_XL"], "BF16")
    path, _ = write_sparse_gguf(tmp_path / "model.gguf", config, random_weights(config), mix=types)
    tokens = random_tokens(config["vocab_size"], 128)
    exact = spillway.score(path, tokens, reference=True).logits
    theirs = np.median(kl_divergence(exact, llama_cpp.logits(path, tokens)))
    ours = np.median(kl_divergence(exact, spillway.score(path, tokens).logits))
    print(f"KL median {ours:.2g} against llama.cpp's {theirs:.2g}")
    assert theirs < 0.01, "llama.cpp disagrees with the reference, so it is no yardstick"
    assert ours <= 1.2 * theirs
