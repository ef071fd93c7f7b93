"""Today's program opens what each release stored. See README.md."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from stored.sample import MODEL_DATE, ON_THE_SAMPLES_HOST, ask, set_date
from support.saved_state import spelled_in
from support.servers import RealServer
from support.tuning import fine_tune

SAMPLES = sorted(notes.parent for notes in Path(__file__).parent.glob("samples/*/notes.json"))


class Sample:
    """A copy, whose saved files are in the program's cache folder."""

    def __init__(self, source, program):
        self.folder = shutil.copytree(source, program.scratch / "a sample")
        self.model = self.folder / "model"
        self.cache = shutil.copytree(source / "cache", program.scratch / "cache" / "spillway")
        self.notes = json.loads((source / "notes.json").read_text())
        set_date([*self.model.iterdir(), *self.cache.glob("state/*/")])


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, spillway):
    spillway.environment["CUDA_VISIBLE_DEVICES"] = ""
    sample = Sample(request.param, spillway)
    yield sample
    assert not list(sample.cache.rglob("*.damaged"))


def content(path):
    return json.loads(path.read_text())["content"]


def test_packed_model(sample, spillway):
    expected = np.load(sample.folder / "logits.npy")
    logits = spillway.score(sample.model, sample.notes["tokens"], reference=True).logits
    assert np.abs(logits - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="state is kept by instruction set")
# The release rounded activations as SSE2 still does, and less than dot product instructions do.
@pytest.mark.parametrize(("instructions", "tolerance"), [("sse2", 0.02), ("", 0.05)])
def test_state_and_calls(sample, spillway, monkeypatch, instructions, tolerance):
    monkeypatch.setenv("SPILLWAY_ISA", instructions)

    def answer():
        with RealServer(spillway.path, sample.model, spillway.scratch, "--device", "cpu") as server:
            (folder,) = (f for f in sample.cache.glob("state/*/") if f.stat().st_mtime > MODEL_DATE)
            assert folder.name in sample.notes["state"], "the key of a state folder has changed"
            noted = sample.notes["state"][folder.name]
            reply = ask(server, noted["request"] | {"logprobs": True, "top_logprobs": 10})
        assert reply["usage"]["prompt_tokens"] == noted["prompt_tokens"]
        best = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        return folder, cached, [token["logprob"] for token in best]

    folder, cached, restored = answer()
    assert cached >= sample.notes["state"][folder.name]["cached_tokens"]
    for path in [*folder.glob("*.page"), *folder.glob("*.snapshot")]:
        path.unlink()
    _, cached, computed = answer()
    assert cached == 0
    assert restored == pytest.approx(computed, abs=tolerance)


def test_conversation(sample, spillway):
    noted = sample.notes["chat"]
    done, _ = spillway.measure("chat", sample.model, *noted["flags"], stdin=noted["message"])
    assert done.returncode == 0, done.stderr
    assert "continuing after 1 turns" in done.stderr
    assert f"prompt {noted['prompt_tokens']}," in done.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="state is kept by instruction set")
def test_a_fine_tune_does_not_inherit_the_state(sample, spillway):
    fine_tune(sample.model)
    request = next(iter(sample.notes["state"].values()))["request"]
    with RealServer(spillway.path, sample.model, spillway.scratch, "--device", "cpu") as server:
        assert ask(server, request)["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    tried = {f.name for f in sample.cache.glob("state/*/") if f.stat().st_mtime > MODEL_DATE}
    assert tried & sample.notes["state"].keys(), "the fine-tune has its base's old key"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="state is kept by instruction set")
def test_a_folder_that_two_models_wrote_to_is_not_used(sample, spillway):
    def cached_tokens(model):
        request = {"messages": [{"role": "user", "content": "sea " * 120}], "max_tokens": 1}
        with RealServer(spillway.path, model, spillway.scratch, "--device", "cpu") as server:
            return ask(server, request)["usage"]["prompt_tokens_details"]["cached_tokens"]

    # The fine-tune takes the folder while it is empty, and then the base's files come back.
    of_base = {path: path.read_bytes() for path in sample.cache.glob("state/*/*")}
    for path in of_base:
        path.unlink()
    tuned = shutil.copytree(sample.model, sample.folder / "tuned")
    fine_tune(tuned)
    assert cached_tokens(tuned) == 0 < cached_tokens(tuned)
    (owner,) = sample.cache.glob("state/*/owner.json")
    owner.unlink()
    for path, data in of_base.items():
        path.write_bytes(data)
    assert cached_tokens(sample.model) == 0


@pytest.mark.parametrize("other", [[], ["--system", "Today is another day."]], ids=str)
def test_clearing_the_conversation(sample, spillway, other):
    before = {path: spelled_in(path, sample.model) for path in sample.cache.rglob("*.snapshot")}
    flags = [*sample.notes["chat"]["flags"], *other]
    done, _ = spillway.measure("chat", sample.model, *flags, stdin="/clear\n")
    assert done.returncode == 0, done.stderr
    assert not list(sample.cache.glob("state/chat-*"))
    removed = {path for path in before if not path.exists()}
    assert removed == {path for path, text in before.items() if "Hello" in text} != set()


def test_a_conversation_with_its_tokens(spillway):
    samples = Path(__file__).parent / "samples"
    cache = shutil.copytree(samples / "0.2.0" / "cache", spillway.scratch / "cache" / "spillway")
    (path,) = cache.glob("state/chat-*")
    before = content(path)
    model = samples / "0.1.0" / "model"
    done, _ = spillway.measure("chat", model, "--continue", max_tokens=1, stdin="Go on\n")
    assert "continuing after 1 turns" in done.stderr
    (path,) = cache.glob("state/chat-*")
    assert [content(path)[key][:-1] for key in ("turns", "tokens")] == [
        before["turns"],
        before["tokens"],
    ]


def test_usage(sample, spillway):
    (path,) = (sample.cache / "usage").iterdir()
    before = content(path)["layers"]
    spillway.output("run", sample.model, "Hi", max_tokens=1, draft=0)
    for old, new in zip(before, content(path)["layers"], strict=True):
        assert new["steps"] == old["steps"] + 1 > 20
        assert new["rates"] == pytest.approx(old["rates"], abs=0.05e6)


def test_names(sample, spillway):
    spillway.environment["HF_HUB_CACHE"] = str(spillway.scratch / "no downloads")
    (saved,) = spillway.json("models")["saved"]
    assert saved["name"] == "synthetic/sample"
    assert min(saved["state_bytes"], saved["conversation_bytes"], saved["usage_bytes"]) > 0


def test_measured_rates(sample, spillway, on_standin):
    if subprocess.run([*ON_THE_SAMPLES_HOST, shutil.which("true")], capture_output=True).returncode:
        pytest.skip("no namespace is permitted, so the host keeps its name")
    if Path("/sys/module/nvidia").exists():
        pytest.skip("this machine's NVIDIA driver is part of the key")
    path = sample.cache / "machine.json"
    tokens = spillway.token_file(sample.notes["tokens"])
    score = on_standin.command("score", sample.model, *sample.notes["gpu_flags"], token_ids=tokens)
    before = content(path)
    subprocess.run([*ON_THE_SAMPLES_HOST, *score], env=spillway.environment, check=True)
    assert content(path) == before
    # Under its own name the host does measure them, beside the sample's.
    subprocess.run(score, env=spillway.environment, check=True)
    assert len(content(path)) == 2 and content(path).items() >= before.items()


def test_routing_trace(sample, spillway):
    report = spillway.json("bench", "cache", sample.folder / "routing.trace")
    assert report["tokens"] == sample.notes["traced_tokens"]
