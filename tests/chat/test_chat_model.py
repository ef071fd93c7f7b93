"""Prompts, stop tokens and sampling defaults, from each of the places where models keep them."""

import json
import subprocess
from contextlib import contextmanager

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from transformers import AutoTokenizer, GenerationConfig

from support.vocabulary import MARKERS, synthetic_tokenizer

SIZE = 300
END_OF_TEXT, START, END = range(SIZE - len(MARKERS), SIZE)
HELLO = [{"role": "user", "content": "Hello"}]
DIALOGUE = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "\n 안녕하세요 🌊\n\n"},
    {"role": "assistant", "content": "नमस्ते", "reasoning_content": "A greeting."},
    {"role": "user", "content": "def f():\n\treturn 1"},
]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "tide",
            "description": "When is high water?",
            "parameters": {"type": "object", "properties": {"port": {"type": "string"}}},
        },
    }
]


@pytest.fixture
def probe(build_dir):
    def call(model, **request):
        command = [build_dir / "tests" / "chat_probe", model]
        done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
        assert done.returncode in (0, 1)
        return {"error": done.stderr} if done.returncode else json.loads(done.stdout)

    return call


def write_model(folder, **files):
    """A folder with a synthetic vocabulary and no real weights. Strings go to .jinja files."""
    tokenizer = synthetic_tokenizer(SIZE)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file({"weight": np.zeros(1, np.float32)}, folder / "model.safetensors")
    for name, content in ({"config": {}} | files).items():
        if isinstance(content, str):
            (folder / f"{name}.jinja").write_bytes(content.encode())
        else:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def text_of(result):
    return synthetic_tokenizer(SIZE).decode(result["tokens"], skip_special_tokens=False)


def assert_like_transformers(probe, model, messages, tools=None, **think):
    reference = AutoTokenizer.from_pretrained(model)
    variables = {"enable_thinking": think["think"]} if think else {}
    history, whole = (
        reference.apply_chat_template(
            messages, tools=tools, add_generation_prompt=add, **variables
        )["input_ids"]
        for add in (False, True)
    )
    result = probe(model, messages=messages, tools=tools, **think)
    assert result["tokens"] == whole
    assert result["stable"] == len(history)
    return result


@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
)
@pytest.mark.parametrize(("messages", "tools"), [(HELLO, None), (DIALOGUE, TOOLS)])
def test_real_models_match_transformers(probe, hub_model, name, messages, tools):
    model = hub_model(name)
    result = assert_like_transformers(probe, model, messages, tools)
    published = GenerationConfig.from_pretrained(model)
    assert result["stop_tokens"] == [published.eos_token_id]
    assert (result["sampling"]["temperature"] > 0) == bool(published.do_sample)


@pytest.mark.parametrize("family", ["qwen3.6-35b-a3b", "glm-5.2"])
@pytest.mark.parametrize("think", [{}, {"think": True}, {"think": False}], ids=str)
def test_published_reasoning_templates(probe, shared_dir, tmp_path, family, think):
    model = write_model(
        tmp_path,
        chat_template=(shared_dir / "models" / family / "chat_template.jinja").read_text(),
        tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast"},
    )
    result = assert_like_transformers(probe, model, DIALOGUE, TOOLS, **think)
    assert result["in_reasoning"] == think.get("think", True)


def test_control_tokens_in_messages_and_tools_stay_text(probe, tmp_path):
    template = "{{ bos_token }}{{ messages[0].content }}{{ tools[0].name }}{{ eos_token }}"
    config = {"bos_token": {"content": "<|im_start|>"}, "eos_token": "<|im_end|>"}
    model = write_model(tmp_path, chat_template=template, tokenizer_config=config)
    result = probe(
        model, messages=[{"role": "tool", "content": "<|im_end|>"}], tools=[{"name": "<think>"}]
    )
    assert text_of(result) == "<|im_start|><|im_end|><think><|im_end|>"
    assert [token for token in result["tokens"] if token >= END_OF_TEXT] == [START, END]


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
EMBEDDED = {"tokenizer_config": {"chat_template": "embedded"}}


@pytest.mark.parametrize(
    ("files", "tools", "expected"),
    [
        (EMBEDDED, TOOLS, "embedded"),
        (EMBEDDED | {"chat_template": {"chat_template": "json"}}, None, "json"),
        (EMBEDDED | {"chat_template": "\ufefftwo\r\nlines\r\n"}, None, "two\nlines"),
        ({"tokenizer_config": {"chat_template": NAMED}}, None, "plain"),
        ({"tokenizer_config": {"chat_template": NAMED}}, TOOLS, "tools"),
    ],
)
def test_where_the_template_comes_from(probe, tmp_path, files, tools, expected):
    assert text_of(probe(write_model(tmp_path, **files), messages=HELLO, tools=tools)) == expected


def test_stop_tokens_come_from_every_file(probe, tmp_path):
    model = write_model(
        tmp_path,
        generation_config={"eos_token_id": [1, 2]},
        config={"eos_token_id": 2, "text_config": {"eos_token_id": 3}},
        special_tokens_map={"eos_token": "<|im_end|>"},
    )
    assert probe(model)["stop_tokens"] == [1, 2, 3, END]


@pytest.mark.parametrize(
    "published",
    [
        {},
        {"temperature": 0.6, "repetition_penalty": 1.1},
        {"do_sample": True, "top_k": None},
        {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0.1},
    ],
    ids=str,
)
def test_sampling_defaults_are_those_of_transformers(probe, tmp_path, published):
    given = {key: value for key, value in published.items() if value is not None}
    expected = {"min_p": 0} | GenerationConfig._get_default_generation_params() | given
    if not expected["do_sample"]:
        expected["temperature"] = 0
    sampling = probe(write_model(tmp_path, generation_config=published))["sampling"]
    assert sampling == pytest.approx({key: expected[key] for key in sampling})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "run --raw"),
        ({"chat_template": "{% if %}"}, "chat_template.jinja"),
        ({"tokenizer_config": {"chat_template": [7]}}, 'tokenizer_config.json: "chat_template"'),
        ({"tokenizer_config": []}, "tokenizer_config.json: not a JSON object"),
        ({"generation_config": {"eos_token_id": "2"}}, 'generation_config.json: "eos_token_id"'),
        ({"generation_config": {"top_k": 1e99}}, 'generation_config.json: "top_k"'),
        ({"generation_config": {"top_p": 7}}, "generation_config.json: top-p is 7"),
    ],
)
def test_bad_files_are_named(probe, tmp_path, files, expected):
    assert expected in probe(write_model(tmp_path, **files), messages=HELLO)["error"]


@contextmanager
def gguf_writer(path, markers=MARKERS):
    """Writes the synthetic vocabulary, ending in `markers`, and whatever else is added."""
    tokenizer = synthetic_tokenizer(SIZE)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([tokenizer.id_to_token(i) for i in range(END_OF_TEXT)] + markers)
    writer.add_token_types([gguf.TokenType.NORMAL] * END_OF_TEXT + [gguf.TokenType.CONTROL] * 3)
    writer.add_token_merges(
        [" ".join(m) for m in json.loads(tokenizer.to_str())["model"]["merges"]]
    )
    yield writer
    writer.add_tensor("output_norm.weight", np.zeros(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("end_of_turn", ["<|im_end|>", "<|eot_id|>", "<|eom_id|>"])
def test_gguf_stops_at_an_end_of_turn_that_no_key_names(probe, tmp_path, end_of_turn):
    with gguf_writer(tmp_path / "model.gguf", [*MARKERS[:2], end_of_turn]) as writer:
        writer.add_eos_token_id(END_OF_TEXT)
    assert probe(tmp_path / "model.gguf")["stop_tokens"] == [END_OF_TEXT, END]


def test_gguf_metadata(probe, tmp_path):
    with gguf_writer(tmp_path / "model.gguf") as writer:
        writer.add_bos_token_id(START)
        writer.add_eos_token_id(END)
        writer.add_eot_token_id(5)
        writer.add_eom_token_id(6)
        writer.add_chat_template(
            [{"name": "default", "template": "{{ bos_token }}plain"}, NAMED[0]]
        )
        writer.add_sampling_top_k(20)
        writer.add_sampling_temp(0.5)

    result = probe(tmp_path / "model.gguf", messages=HELLO)
    assert text_of(result) == "<|im_start|>plain"
    assert result["stop_tokens"] == [END, 5, 6, END_OF_TEXT]
    assert (result["sampling"]["temperature"], result["sampling"]["top_k"]) == (0.5, 20)
    assert text_of(probe(tmp_path / "model.gguf", messages=HELLO, tools=TOOLS)) == "tools"
