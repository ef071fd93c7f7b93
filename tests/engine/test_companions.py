"""An MTP head in a GGUF of its own, on synthetic weights, laid out as llama.cpp's --mtp does."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest

from checkpoint.mock_hub import REPO, MockHub
from support import configs
from support.draft_heads import assert_drafts_match
from support.gguf_file import finish, write_gguf
from support.reference import random_tokens
from support.sparse_gguf import write_sparse_gguf
from support.weights import random_weights

PROMPT = random_tokens(331, 37)
REPEATED = ("token_embd.", "output_norm.", "output.")
QWEN = configs.qwen3_5_moe()


def copy_gguf(source, target, keep, keys=None, tensors=None):
    """`keys` changes the metadata, where None removes a key. `tensors` adds or replaces some."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    keys = {key.replace("*", architecture): value for key, value in (keys or {}).items()}
    target.parent.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(target, keys.get("general.architecture", architecture))
    for key, field in reader.fields.items():
        value = keys.get(key, field.contents())
        if value is not None and not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, value, *field.types)
    kept = {tensor.name: tensor.data for tensor in reader.tensors if keep(tensor.name)}
    for name, data in (kept | (tensors or {})).items():
        writer.add_tensor(name, data)
    return finish(writer)


class Release:
    """One GGUF with a head, from which the model and its companion are cut."""

    def __init__(self, path, config):
        self.config, self.weights = config, random_weights(config)
        self.layers = configs.text_config(config)["num_hidden_layers"]
        self.head = f"blk.{self.layers}."
        if config["model_type"] == "glm_moe_dsa":
            self.whole, _ = write_sparse_gguf(path, config, self.weights)
        else:
            self.whole = write_gguf(path, config, self.weights, mtp=True)

    def model(self, path):
        keys = {"*.block_count": self.layers, "*.nextn_predict_layers": None}
        return copy_gguf(self.whole, path, lambda name: not name.startswith(self.head), keys)

    def companion(self, path, without=(), **changes):
        def keep(name):
            return name.startswith((self.head, *REPEATED)) and not name.endswith(without)

        return copy_gguf(self.whole, path, keep, **changes)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("whole") / "whole.gguf", QWEN)


@pytest.fixture
def model(qwen, tmp_path):
    return qwen.model(tmp_path / "m-Q8_0.gguf")


def answer(spillway, model):
    """The text, whether a head drafted it, and the warnings."""
    result = spillway.call("run", model, "Hi", json=True, draft=2, max_tokens=12, temperature=0)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    return report["text"], report["drafts"]["head"], result.stderr


@pytest.mark.parametrize("config", [QWEN, configs.glm_moe_dsa(4)], ids=["qwen", "glm"])
def test_the_head_computes_what_pytorch_does(build_dir, spillway, tmp_path, config):
    release = Release(tmp_path / "whole.gguf", config)
    model = release.model(tmp_path / "split" / "m-F32.gguf")
    release.companion(model.with_name("mtp-m-F32.gguf"))
    assert_drafts_match(build_dir, model.parent, config, release.weights)


def test_what_it_repeats_changes_no_bit_of_the_answer(spillway, qwen, model):
    logits, (text, has_head, _) = spillway.score(model, PROMPT).logits, answer(spillway, model)
    assert not has_head
    zeros = np.zeros_like(qwen.weights["lm_head.weight"].float().numpy())
    tensors = {"token_embd.weight": zeros, "output.weight": zeros}
    qwen.companion(model.with_name("mtp-m-Q4_0.gguf"), tensors=tensors)
    assert answer(spillway, model) == (text, True, "")
    assert np.array_equal(spillway.score(model, PROMPT).logits, logits)


HIDDEN, LAYERS = (QWEN["text_config"][key] for key in ("hidden_size", "num_hidden_layers"))
ONES = np.ones(HIDDEN, np.float32)
MISFITS = {
    "general.architecture": {"keys": {"general.architecture": "qwen35"}},
    "embedding_length": {"keys": {"*.embedding_length": HIDDEN + 1}},
    "tokenizer.ggml.tokens": {"keys": {"tokenizer.ggml.tokens": ["a"] * 331}},
    "holds no MTP head": {"without": "eh_proj.weight"},
    "another number of layers": {
        "keys": {"*.block_count": LAYERS + 2},
        "tensors": {f"blk.{LAYERS + 1}.nextn.eh_proj.weight": ONES},
    },
    "another model's weights": {"tensors": {"output_norm.weight": ONES}},
    "markov_w1": {"tensors": {"markov_w1.weight": ONES}},  # of another kind of drafter
    "enorm.weight' is missing": {"without": "enorm.weight"},
}


@pytest.mark.parametrize("cause", [*MISFITS, "cut short"])
def test_one_that_does_not_fit_costs_a_warning(spillway, qwen, model, cause):
    text, _, _ = answer(spillway, model)
    companion = qwen.companion(model.with_name("mtp-m-Q8_0.gguf"), **MISFITS.get(cause, {}))
    if cause == "cut short":
        companion.write_bytes(companion.read_bytes()[:-1000])
    same, has_head, warning = answer(spillway, model)
    assert (same, has_head) == (text, False)
    assert "the draft head is not used" in warning
    assert cause in warning


def test_a_model_that_declares_a_head_and_does_not_count_it(spillway, qwen, tmp_path):
    """As antirez's GGUFs of DeepSeek do."""
    keys = {"*.block_count": LAYERS}
    model = copy_gguf(qwen.whole, tmp_path / "m.gguf", lambda name: qwen.head not in name, keys)
    qwen.companion(tmp_path / "mtp-m.gguf")
    assert answer(spillway, model)[1:] == (True, "")


def test_a_folder_of_several_models(spillway, qwen, model):
    other = shutil.copy(model, model.with_name("other-Q8_0.gguf"))
    qwen.companion(model.with_name("mtp-m-Q8_0.gguf"), **MISFITS["another model's weights"])
    qwen.companion(model.with_name("mtp-m-BF16.gguf"))
    assert answer(spillway, model)[1:] == (True, "")
    assert answer(spillway, other)[1:] == (False, "")


def test_a_model_with_its_own_head_opens_no_companion(spillway, qwen, tmp_path):
    (tmp_path / "mtp-m-Q8_0.gguf").write_text("never opened")
    assert answer(spillway, shutil.copy(qwen.whole, tmp_path / "m-Q8_0.gguf"))[1:] == (True, "")


def test_a_companion_is_no_model(spillway, qwen, tmp_path):
    companion = qwen.companion(tmp_path / "mtp-m-Q8_0.gguf")
    assert "holds only an MTP head" in spillway.refusal("run", companion, "Hi")


def test_only_the_prefix_cache_depends_on_the_companion(spillway, qwen, model):
    def chat():
        command = spillway.command("chat", model, draft=2, max_tokens=2)
        options = {"env": spillway.environment, "capture_output": True, "check": True}
        subprocess.run(command, input=b"Hello\n", **options)
        saved = spillway.scratch / "cache" / "spillway"
        return [len(list(saved.glob(kind))) for kind in ("state/chat-*", "usage/*", "state/*/")]

    assert chat() == [1, 1, 1]
    qwen.companion(model.with_name("mtp-m-Q4_0.gguf"))
    assert chat() == chat() == [1, 1, 2]
    qwen.companion(model.with_name("mtp-m-Q8_0.gguf"))
    assert chat() == [1, 1, 3]


def test_from_the_hub(spillway, qwen, model, tmp_path):
    hub = MockHub()
    companion = qwen.companion(tmp_path / "mtp-m-Q8_0.gguf")
    name = "m-" + "long-" * 47 + "Q8_0.gguf"
    hub.files = {f"Q8_0/{name}": model.read_bytes(), companion.name: companion.read_bytes()}
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf")}
    spillway.environment = {
        key: value for key, value in spillway.environment.items() if not key.startswith("HF_")
    } | settings
    try:
        assert spillway.json("plan", REPO)["download"]["bytes"] == sum(map(len, hub.files.values()))
        assert answer(spillway, f"{REPO}:{name}") == answer(spillway, model)
        assert answer(spillway, REPO)[1:] == (True, "")
    finally:
        hub.close()
