"""Prompts, stop tokens and sampling defaults, from each of the places where models keep them."""

import json
import subprocess
from contextlib import contextmanager

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from transformers import AutoTokenizer, GenerationConfig, PreTrainedTokenizerFast

from support import wire_formats as wire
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
def test_published_reasoning_templates(probe, published, tmp_path, family, think):
    model = write_model(
        tmp_path,
        chat_template=published(f"{family}/chat_template.jinja").read_text(),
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
def gguf_writer(path, markers=MARKERS, architecture="llama"):
    """Writes the synthetic vocabulary, ending in `markers`, and whatever else is added."""
    tokenizer = synthetic_tokenizer(SIZE)
    writer = gguf.GGUFWriter(path, architecture)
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


@pytest.mark.parametrize(
    ("model_type", "architecture", "vocabulary", "expected"),
    [
        ("qwen3", "qwen3", 151936, (0.6, 20, 0.95)),
        ("qwen3_moe", "qwen3moe", 151936, (0.6, 20, 0.95)),
        ("qwen3_5_text", "qwen35", 248320, (1, 20, 0.95)),
        ("qwen3_5_moe", "qwen35moe", 248320, (1, 20, 0.95)),
        ("llama", "llama", 128256, (0.6, 50, 0.9)),
        ("llama", "llama", 49152, (0, 50, 1)),
    ],
)
def test_files_with_no_sampling_settings_get_their_makers(
    probe, tmp_path, model_type, architecture, vocabulary, expected
):
    write_model(tmp_path, config={"model_type": model_type, "vocab_size": vocabulary})
    with gguf_writer(tmp_path / "model.gguf", architecture=architecture) as writer:
        writer.add_vocab_size(vocabulary)
    for model in (tmp_path, tmp_path / "model.gguf"):
        sampling = probe(model)["sampling"]
        assert [sampling[key] for key in ("temperature", "top_k", "top_p")] == pytest.approx(
            expected
        )


def test_glm_samples_though_its_files_lack_do_sample(probe, published, tmp_path):
    settings = json.loads(published("glm-5.2/generation_config.json").read_text())
    model = wire.write_glm(tmp_path, "")
    for changes, temperature in [({}, 1), ({"temperature": 0.5}, 0.5), ({"do_sample": False}, 0)]:
        (model / "generation_config.json").write_text(json.dumps(settings | changes))
        sampling = probe(model)["sampling"]
        assert (sampling["temperature"], sampling["top_k"]) == (temperature, 0)
        assert sampling["top_p"] == pytest.approx(settings["top_p"])


def test_a_glm_gguf_samples_and_stops_at_the_next_role(probe, tmp_path):
    roles = ["<|endoftext|>", "<|user|>", "<|observation|>"]
    with gguf_writer(tmp_path / "model.gguf", roles, "glm-dsa") as writer:
        writer.add_eos_token_id(END_OF_TEXT)
    result = probe(tmp_path / "model.gguf")
    assert result["stop_tokens"] == list(range(END_OF_TEXT, SIZE))
    assert (result["sampling"]["temperature"], round(result["sampling"]["top_p"], 2)) == (1, 0.95)


@pytest.mark.parametrize("tools", [None, TOOLS * 2])
@pytest.mark.parametrize(
    "switches",
    [{}, {"enable_thinking": False}, {"clear_thinking": False, "reasoning_effort": "high"}],
)
def test_a_glm_without_a_template_gets_the_published_prompt(
    probe, published, tmp_path, tools, switches
):
    call = {"function": {"name": "tide", "arguments": {"port": "Brest", "days": ["é", 2]}}}
    reply = {"role": "assistant", "reasoning_content": "Ask.", "content": " So.\n"}
    results = [{"role": "tool", "content": text} for text in "ab"]
    messages = [*DIALOGUE, reply | {"tool_calls": [call] * 2}, *results]
    model = wire.write_glm(tmp_path, None)
    expected = PreTrainedTokenizerFast(tokenizer_object=wire.glm_tokenizer()).apply_chat_template(
        messages,
        tools=tools,
        chat_template=published("glm-5.2/chat_template.jinja").read_text(),
        add_generation_prompt=True,
        **switches,
    )
    result = probe(model, messages=messages, tools=tools, switches=switches)
    assert result["tokens"] == expected["input_ids"]


def test_a_glm_gguf_keeps_its_own_template(probe, tmp_path):
    with gguf_writer(tmp_path / "model.gguf", architecture="glm-dsa") as writer:
        writer.add_chat_template("its own")
    assert text_of(probe(tmp_path / "model.gguf", messages=HELLO)) == "its own"


def deepseek_text(result):
    return wire.deepseek_tokenizer().decode(result["tokens"], skip_special_tokens=False)


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_deepseeks_own_vectors(probe, published, tmp_path, number):
    vectors = "deepseek-v4-flash/encoding-vectors"
    case = json.loads(published(f"{vectors}/test_input_{number}.json").read_text())
    request = case if isinstance(case, dict) else {"messages": case}
    for message in request["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    model = wire.write_deepseek(tmp_path)
    (model / "tokenizer_config.json").write_text(
        published("deepseek-v4-flash/tokenizer_config.json").read_text()
    )
    result = probe(model, think=number != 4, **request)
    expected = published(f"{vectors}/test_output_{number}.txt").read_text()
    opening = "<｜Assistant｜>" + ("<think>" if number != 4 else "</think>")
    assert deepseek_text(result) == expected + opening
    assert result["tokens"][: result["stable"]] == wire.deepseek_tokenizer().encode(expected).ids
    assert result["in_reasoning"] == (number != 4)
    assert result["stop_tokens"] == [wire.deepseek_tokenizer().token_to_id(wire.EOS)]


def test_deepseeks_turns(probe, tmp_path):
    calls = [("f", {"n": 2, "s": "2", "o": {"é": [None, True]}}), ("g", {})]
    reply = {"role": "assistant", "content": "So.", "reasoning_content": "Hm."}
    reply["tool_calls"] = [{"function": {"name": n, "arguments": a}} for n, a in calls]
    results = [{"role": "tool", "content": text} for text in "ab"]
    messages = [{"role": "developer", "content": "Old."}, *HELLO, *HELLO, reply, *results, *HELLO]
    model = wire.write_deepseek(tmp_path)
    turns = (
        f"<｜User｜>Hello\n\nHello<｜Assistant｜></think>So.{wire.dsml_calls(*calls)}{wire.EOS}"
        "<｜User｜><tool_result>a</tool_result>\n\n<tool_result>b</tool_result>\n\nHello"
        "<｜Assistant｜><think>"
    )
    assert deepseek_text(probe(model, messages=messages)) == wire.BOS + turns
    # Tools keep everything, and stand after a system message even where there is none.
    text = deepseek_text(probe(model, messages=messages, tools=TOOLS))
    assert text.startswith(f"{wire.BOS}\n\n## Tools")
    assert text.endswith("<｜User｜>Old." + turns.replace("</think>", "<think>Hm.</think>"))


@pytest.mark.parametrize("container", ["folder", "gguf", "named gguf"])
@pytest.mark.parametrize(
    ("name", "suffix"), [("Flash", ""), ("Flash-0731", "0731"), ("Pro-0813", "0731")]
)
def test_deepseeks_efforts_differ_by_release(probe, shared_dir, tmp_path, container, name, suffix):
    """Pro-0813 comes with the same prompt encoder as Flash-0731."""
    deepseek_facts = shared_dir / "models" / "deepseek-v4-flash"
    release = f"DeepSeek-V4-Flash-{suffix}".rstrip("-")
    if container == "folder":
        config = (deepseek_facts / f"config.{suffix}.json".replace("..", ".")).read_text()
        model, text = wire.write_deepseek(tmp_path, **json.loads(config)), deepseek_text
    else:
        model, text = tmp_path / f"{name if container == 'gguf' else 'model'}.gguf", text_of
        with gguf_writer(model, architecture="deepseek4") as writer:
            writer.add_name(name if container == "named gguf" else "model")
            writer.add_chat_template("a converter's")
    words = json.loads((deepseek_facts / "prompt_strings.json").read_text())
    for effort in ("low", "medium", "high", "max"):
        result = probe(model, messages=HELLO, switches={"reasoning_effort": effort})
        prefix = words["effort_prefix"][release].get(effort, "")
        assert text(result) == f"{wire.BOS}{prefix}<｜User｜>Hello<｜Assistant｜><think>"
    assert (result["sampling"]["temperature"], result["sampling"]["top_k"]) == (1, 0)
    result = probe(model, messages=HELLO, switches={"reasoning_effort": "max"}, think=False)
    assert text(result) == f"{wire.BOS}<｜User｜>Hello<｜Assistant｜></think>"


def test_a_template_in_deepseeks_folder_replaces_the_built_in_one(probe, tmp_path):
    (wire.write_deepseek(tmp_path) / "chat_template.jinja").write_text("mine")
    assert deepseek_text(probe(tmp_path, messages=HELLO)) == "mine"
