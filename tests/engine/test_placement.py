"""Placement changes speed, never the answer, and a memory budget is a bound."""

import numpy as np
import pytest

from support import configs
from support.reference import random_tokens
from support.releases import DEEPSEEK_RELEASES, GLM_RELEASES
from support.safetensors_folder import write_folder
from support.weights import random_weights

TOKENS = random_tokens(900, 150)
RESIDENT = "1G"


def assert_same_bits(actual, expected, flags):
    rows = np.flatnonzero((actual.view(np.uint32) != expected.view(np.uint32)).any(axis=1))
    assert not rows.size, f"with {flags}, {rows.size} tokens differ, from {rows[0]} on"


@pytest.mark.parametrize("reads", ["direct", "buffered"])
@pytest.mark.parametrize("chunk", [1, 23])
def test_same_bits_at_every_budget(spillway, large_model, chunk, reads):
    expected = spillway.score(large_model, TOKENS, ram=RESIDENT).logits
    assert np.isfinite(expected).all()
    flags = {"token_ids": spillway.token_file(TOKENS), "prefill_chunk": chunk, "reads": reads}
    smallest = spillway.smallest_budget("score", large_model, **flags)
    misses = []
    for ram in (f"{smallest}M", f"{smallest + 3}M", f"{smallest + 20}M", RESIDENT):
        score = spillway.score(large_model, ram=ram, **flags)
        assert_same_bits(score.logits, expected, ram)
        misses.append(score.experts["misses"])
    assert misses[0] > misses[2] > misses[3]
    assert misses[0] > 2 * misses[3]


def test_same_bits_for_any_threads_and_chunk(spillway, large_model):
    expected = spillway.score(large_model, TOKENS).logits
    for threads, chunk in [(1, 1), (3, 1), (2, 2), (1, 5), (5, 64), (1, 149), (3, 4096)]:
        flags = {"threads": threads, "prefill_chunk": chunk}
        assert_same_bits(spillway.score(large_model, TOKENS, **flags).logits, expected, flags)


def test_same_bits_on_the_reference_path(spillway, large_model):
    expected = spillway.score(large_model, TOKENS[:9], reference=True, threads=1).logits
    flags = {"token_ids": spillway.token_file(TOKENS[:9]), "prefill_chunk": 1, "threads": 3}
    smallest = spillway.smallest_budget("score", large_model, reference=True, **flags)
    score = spillway.score(large_model, reference=True, ram=f"{smallest}M", **flags)
    assert_same_bits(score.logits, expected, flags)


def test_same_bits_far_into_a_prompt(spillway, large_model):
    tokens = random_tokens(900, 1100)
    expected = spillway.score(large_model, tokens).logits
    for flags in ({"prefill_chunk": 1, "threads": 2}, {"prefill_chunk": 333, "threads": 3}):
        assert_same_bits(spillway.score(large_model, tokens, **flags).logits, expected, flags)


@pytest.mark.parametrize(
    ("config", "release"),
    [
        (configs.glm_moe_dsa(4, **configs.GLM_HEADS), GLM_RELEASES["nvfp4"]),
        (configs.deepseek_v4((4, 128), **configs.DEEPSEEK_HEADS), DEEPSEEK_RELEASES["fp4"]),
    ],
    ids=["glm", "deepseek"],
)
def test_same_bits_with_sparse_attention(spillway, tmp_path, config, release):
    config = config | {"n_routed_experts": 48}
    published, stored, _ = release.encode(config, random_weights(config))
    model = write_folder(tmp_path / "model", published, stored, shards=3)
    ids = spillway.token_file(random_tokens(331, 300))
    expected = spillway.score(model, token_ids=ids, ram=RESIDENT)
    assert np.isfinite(expected.logits).all()
    for threads, chunk in [(1, 1), (3, 3), (2, 127), (5, 257)]:
        flags = {"token_ids": ids, "threads": threads, "prefill_chunk": chunk, "context": 300}
        smallest = spillway.smallest_budget("score", model, **flags)
        score = spillway.score(model, ram=f"{smallest}M", **flags)
        assert_same_bits(score.logits, expected.logits, flags)
        assert score.experts["misses"] > expected.experts["misses"]


def test_same_answer_at_every_budget(spillway, large_model):
    call, flags = ("run", large_model, "Hello"), {"seed": 1, "max_tokens": 40}
    expected = spillway.output(*call, ram=RESIDENT, **flags)
    assert len(expected) > 20
    flags["context"] = 100
    smallest = spillway.smallest_budget(*call, **flags)
    assert spillway.output(*call, ram=f"{smallest}M", **flags) == expected


def test_the_budget_that_is_asked_for_is_the_smallest(spillway, large_model):
    ids = spillway.token_file(TOKENS)
    smallest = spillway.smallest_budget("score", large_model, token_ids=ids)
    spillway.score(large_model, TOKENS, ram=f"{smallest}M")
    # The figure includes the process's own size, which varies by some pages from run to run, so it
    # is rounded up and given 2 MiB to spare.
    assert "--ram" in spillway.refusal("score", large_model, token_ids=ids, ram=f"{smallest - 4}M")


@pytest.mark.parametrize(
    ("count", "spare", "flags"),
    [
        (150, 0, {"prefill_chunk": 1}),
        (150, 25, {"prefill_chunk": 1, "reads": "buffered", "threads": 8}),
        (4096, 0, {"reads": "buffered"}),
        (4096, 60, {"reads": "direct"}),
    ],
)
def test_peak_rss_stays_under_the_budget(spillway, large_model, tmp_path, count, spare, flags):
    ids = spillway.token_file(random_tokens(900, count))
    flags = flags | {"token_ids": ids, "logits": tmp_path / "logits.npy", "context": count}
    budget = spillway.smallest_budget("score", large_model, **flags) + spare
    assert spillway.peak_rss_mib("score", large_model, ram=f"{budget}M", **flags) <= budget


def test_plan_stays_under_the_budget(spillway, large_model):
    budget = spillway.smallest_budget("plan", large_model)
    assert spillway.peak_rss_mib("plan", large_model, ram=f"{budget}M") <= budget
