"""Drafts, look-ahead, saved usage and recorded routing, as a user meets them."""

import json
import re
from dataclasses import replace

import pytest

from support import configs
from support.qwen_text import write_text_files
from support.safetensors_folder import write_folder
from support.weights import random_weights

REPEAT = "Repeat this exactly: the quick brown fox jumps over the lazy dog by the river bank."


@pytest.fixture(scope="module")
def granite(hub_model):
    return hub_model("ibm-granite/granite-3.1-1b-a400m-instruct")


@pytest.fixture
def ask(program, granite):
    def call(*flags, tokens=20):
        arguments = [granite, REPEAT, "--json", "--max-tokens", tokens, *flags]
        return json.loads(program.output("run", *arguments))

    return call


def test_drafts_change_neither_the_answer_nor_its_trace(ask, program, tmp_path):
    replies, traces = [], []
    for draft in (0, 4, "auto"):
        trace = tmp_path / f"{draft}.trace"
        replies.append(ask("--draft", draft, "--record-routing", trace))
        traces.append(trace.read_text())
    plain, fixed, _ = replies
    assert {reply["text"] for reply in replies} == {plain["text"]}
    assert (
        plain["drafts"]["drafted"] == 0 < fixed["drafts"]["accepted"] < fixed["drafts"]["drafted"]
    )
    assert fixed["drafts"]["passes"] + fixed["drafts"]["accepted"] == fixed["generated_tokens"] - 1

    assert len(set(traces)) == 1
    header, *tokens = traces[0].strip().splitlines()
    assert json.loads(header) == {"model": "granitemoe", "layers": 24, "experts": 32, "top_k": 8}
    assert len(tokens) == plain["generated_tokens"] - 1
    trace.write_text("\n".join([header, *tokens * 8]))
    report = json.loads(program.output("bench", "cache", trace, "--json"))
    assert report["tokens"] == 8 * len(tokens)


def test_the_trace_is_transformers_routing(program, granite, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text, trace = "One, two, three,", tmp_path / "trace"
    flags = ["--raw", "--reference", "--max-tokens", 3, "--record-routing", trace]
    text += json.loads(program.output("run", granite, text, "--json", *flags))["text"]
    model = AutoModelForCausalLM.from_pretrained(granite, dtype=torch.float32)
    chosen = []
    for layer in model.model.layers:
        layer.block_sparse_moe.router.register_forward_pre_hook(
            lambda router, x: chosen.append((x[0] @ router.weight.T).topk(8).indices.view(-1, 8))
        )
    with torch.inference_mode():
        model(**AutoTokenizer.from_pretrained(granite)(text, return_tensors="pt"))
    ids = [[*map(int, line.split())] for line in trace.read_text().strip().splitlines()[1:]]
    recorded = torch.tensor(ids).view(2, 24, 8)
    assert recorded.sort().values.equal(torch.stack(chosen, 1)[-3:-1].sort().values)


def test_look_ahead_is_mostly_right_and_changes_no_answer(ask):
    off, on = (ask("--ram", "1G", "--draft", 0, "--look-ahead", x, tokens=6) for x in ("off", "on"))
    assert on["text"] == off["text"]
    assert off["experts"]["guesses"] == 0
    assert on["experts"]["right_guesses"] > 0.5 * on["experts"]["guesses"] > 0


def test_usage_is_saved_unless_private_and_survives_damage(ask, program, granite, cache_folder):
    folder = cache_folder / "spillway" / "usage"
    first = ask("--private", tokens=4)
    assert not folder.exists()

    def steps():
        (file,) = folder.glob("*.json")
        layers = json.loads(file.read_text())["content"]["layers"]
        assert [sum(layer["rates"]) for layer in layers] == pytest.approx([8e6] * 24, rel=1e-3)
        return layers[0]["steps"]

    for flags, total in ([], 4), (["--private"], 4), ([], 8):
        assert ask("--draft", 0, *flags, tokens=4)["text"] == first["text"]
        assert steps() == total

    (file,) = folder.iterdir()
    file.write_text(file.read_text()[:-40])
    done = program.call("run", granite, REPEAT, "--draft", 0, "--max-tokens", 4)
    assert (done.returncode, done.stdout) == (0, first["text"] + "\n")
    assert "damaged" in done.stderr
    assert steps() == 4


def test_a_full_disk_ends_the_trace_and_not_the_answer(program, granite):
    done = program.call("run", granite, REPEAT, "--max-tokens", 2, "--record-routing", "/dev/full")
    assert done.returncode == 0
    assert done.stdout
    assert done.stderr.count("the trace ends here: No space left") == 1


def test_refusals(program, granite, smol, tmp_path):
    trace = tmp_path / "trace"
    for status, model, flags, expected in [
        (2, granite, ["--draft", 15], "from 0 to 14"),
        (2, granite, ["--draft", "many"], "many"),
        (2, granite, ["--record-routing", trace, "--private"], "--private"),
        (1, granite, ["--record-routing", tmp_path / "trace.xz"], "plain text"),
        (1, granite, ["--record-routing", tmp_path / "absent" / "trace"], "No such file"),
        (1, smol, ["--record-routing", trace], "no experts"),
    ]:
        assert expected in program.error(status, "run", model, "Hi", *flags)
    assert not list(tmp_path.iterdir())


def test_a_draft_head_gives_way_to_the_experts_cache(program, tmp_path):
    """With two layers, the head's experts would be a third of all."""
    config = configs.qwen3_5_moe(replace(configs.BY_256, layers=2, experts=40))
    model = write_text_files(write_folder(tmp_path / "model", config, random_weights(config)))
    flags = ["run", model, "Hi", "--json", "--max-tokens", 2, "--context", 512]
    least = int(re.search(r"--ram (\d+)M", program.error(1, *flags, "--ram", "1M"))[1])

    def has_head(*more):
        return json.loads(program.output(*flags, *more))["drafts"]["head"]

    assert has_head()
    assert not has_head("--ram", f"{least + 60}M")
    assert has_head("--ram", f"{least + 60}M", "--draft", 1)


def test_a_draft_head_is_used_unless_drafts_are_off(program, tmp_path):
    config = configs.qwen3_5_moe()
    model = write_text_files(write_folder(tmp_path / "model", config, random_weights(config)))
    replies = [
        json.loads(
            program.output("run", model, "Hi", "--json", "--max-tokens", 30, "--seed", 1, *x)
        )
        for x in ([], ["--draft", 0])
    ]
    assert [reply["drafts"]["head"] for reply in replies] == [True, False]
    assert replies[0]["drafts"]["drafted"] > 0
    assert len({(reply["reasoning"], reply["text"]) for reply in replies}) == 1
