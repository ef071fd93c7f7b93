"""OpenAI's chat completions, completions and models. A script stands in for the model."""

import openai
import pydantic
import pytest

from support.qwen_text import call_markup

# The SDK marks completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

HI = [{"role": "user", "content": "Hi"}]
LOOK = {
    "type": "function",
    "function": {"name": "look", "parameters": {"properties": {"at": {"type": "string"}}}},
}
NOTE = "[An image was left out: this model reads only text.]"


def chat(server, messages=HI, **fields):
    return server.openai.chat.completions.create(model="any", messages=messages, extra_body=fields)


def test_a_tool_turn_comes_back_as_it_was_written(scripted):
    written = {"reasoning": "Look first.", "text": call_markup("look", at="sky")}
    scripted.script(written)
    message = chat(scripted, tools=[LOOK]).choices[0].message
    assert message.content is None
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    content = [{"type": "text", "text": "Blue."}, picture, {"type": "novel"}]
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": content}
    chat(scripted, [*HI, message, result], tools=[LOOK, {"type": "novel"}])

    first, second = scripted.prompts()
    assert second.startswith(f"{first}Look first.\n</think>\n\n{written['text']}<|im_end|>")
    assert f"<tool_response>\nBlue.\n\n{NOTE}\n</tool_response>" in second


def test_system_messages_stay_where_they_stand(scripted):
    roles = ["developer", "user", "assistant", "system", "user"]
    chat(scripted, [{"role": role, "content": f"text {i}"} for i, role in enumerate(roles)])
    (prompt,) = scripted.prompts()
    places = [prompt.index(f"text {i}") for i in range(len(roles))]
    assert places == sorted(places)
    assert prompt.startswith("<|im_start|>system\ntext 0<|im_end|>")


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, True),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning_effort": "xhigh"}, True),
        ({"thinking": {"type": "disabled"}}, False),
        ({"reasoning_effort": "high", "chat_template_kwargs": {"enable_thinking": False}}, False),
    ],
)
def test_thinking_switches(scripted, fields, thinks):
    chat(scripted, **fields)
    assert scripted.prompts()[0].endswith("<think>\n" if thinks else "</think>\n\n")


def test_low_effort_bounds_the_reasoning(scripted):
    scripted.script({"reasoning": "a" * 2100})
    usage = chat(scripted, reasoning_effort="low").usage
    assert usage.completion_tokens_details.reasoning_tokens == 2048 + 1  # and the closing marker


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning"])
def test_old_reasoning_is_kept_on_request(scripted, key):
    messages = [*HI, {"role": "assistant", "content": "Hello", key: "old thought"}, *HI]
    chat(scripted, messages)
    chat(scripted, messages, chat_template_kwargs={"preserve_thinking": True})
    assert ["old thought" in prompt for prompt in scripted.prompts()] == [False, True]


def test_stop_strings(scripted):
    scripted.script("one two three", "one two three")
    assert chat(scripted, stop=" tw").choices[0].message.content == "one"
    assert chat(scripted, stop=["", "x", "ree"]).choices[0].message.content == "one two th"


def test_tool_choice_and_parallel_calls(scripted):
    two = call_markup("look", at="a") + "\n" + call_markup("look", at="b")
    scripted.script(two, two, two)
    other = {"type": "function", "function": {"name": "walk"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [other]}}

    def called(**fields):
        message = chat(scripted, tools=[LOOK, other], **fields).choices[0].message
        return [call.function.name for call in message.tool_calls or []]

    assert called(parallel_tool_calls=False) == ["look"]
    assert called(tool_choice="none") == []
    assert set(called(tool_choice=allowed)) == {"walk"}


def test_the_sdk_parses_structured_output(scripted):
    class Point(pydantic.BaseModel):
        x: int
        label: str

    scripted.script('{"x": 3, "label": "é"}', "[1]")
    reply = scripted.openai.chat.completions.parse(model="m", messages=HI, response_format=Point)
    assert reply.choices[0].message.parsed == Point(x=3, label="é")
    reply = chat(scripted, response_format={"type": "json_object"})
    assert reply.choices[0].message.content.lstrip().startswith("{")


def test_logprobs_spell_the_reply(scripted):
    scripted.script("né", "né")
    request = {"model": "m", "messages": HI, "reasoning_effort": "none"}
    request |= {"logprobs": True, "top_logprobs": 2}
    scores = scripted.openai.chat.completions.create(**request).choices[0].logprobs.content
    with scripted.openai.chat.completions.stream(**request) as events:
        assert events.get_final_completion().choices[0].logprobs.content == scores
    assert [score.token for score in scores] == ["n", r"bytes:\xc3", r"bytes:\xa9"]
    assert b"".join(bytes(score.bytes) for score in scores).decode() == "né"
    assert [(top.token, top.logprob) for top in scores[0].top_logprobs] == [
        ("n", 0),
        ("<|im_end|>", -40),
    ]


def test_a_stream_ends_as_openais_does(scripted):
    *_, last, done = scripted.events("/v1/chat/completions", {"messages": HI})
    assert (last["choices"][0]["finish_reason"], done) == ("stop", "[DONE]")
    body = {"messages": HI, "stream_options": {"include_usage": True}}
    *_, last, done = scripted.events("/v1/chat/completions", body)
    assert (last["choices"], done) == ([], "[DONE]")
    assert last["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize("prompt", ["ab", ["ab"], [64, 65], [[64, 65]]], ids=str)
def test_the_forms_of_a_prompt(scripted, prompt):
    scripted.script("<think>" + "c" * 20)
    (choice,) = scripted.openai.completions.create(model="m", prompt=prompt).choices
    assert scripted.prompts() == ["ab"]
    assert (choice.text, choice.finish_reason) == ("<think>" + "c" * 15, "length")


def test_echo_with_logprobs(scripted):
    scripted.script("cd", "cd")
    request = {"model": "m", "prompt": "aéb", "echo": True, "logprobs": 1}
    (whole,) = scripted.openai.completions.create(**request).choices
    assert (whole.text, whole.finish_reason) == ("aébcd", "stop")
    assert whole.logprobs.text_offset == [0, 1, 2, 2, 3, 4, 5]
    assert whole.logprobs.token_logprobs == [None, 0, 0, 0, 0, 0, 0]
    assert whole.logprobs.top_logprobs[-3:] == [{"c": 0}, {"d": 0}, {"<|im_end|>": 0}]

    chunks = [c.choices[0] for c in scripted.openai.completions.create(**request, stream=True)]
    assert "".join(chunk.text for chunk in chunks) == whole.text
    for key, values in whole.logprobs:
        assert [value for chunk in chunks for value in getattr(chunk.logprobs, key)] == values

    scored = scripted.openai.completions.create(**request, max_tokens=0)
    assert (scored.choices[0].text, scored.usage.completion_tokens) == ("aéb", 0)
    assert scored.choices[0].logprobs.tokens == whole.logprobs.tokens[:4]


def test_scores_are_bounded(scripted):
    most = 131072 // 21
    request = {"model": "m", "echo": True, "logprobs": 20}
    with pytest.raises(openai.BadRequestError, match=f"can score {most} tokens"):
        scripted.openai.completions.create(**request, prompt="a" * (most + 1))
    scripted.script("bcdef")
    body = request | {"prompt": "a" * (most - 2)}
    (choice,) = scripted.http.post("/v1/completions", json=body).json()["choices"]
    assert (choice["text"][-3:], choice["finish_reason"]) == ("abc", "length")


def test_models(scripted):
    scripted.script(context=4096)
    (model,) = scripted.openai.models.list()
    assert (model.id, model.context_length) == ("scripted", 4096)
    assert scripted.openai.models.retrieve("some/other").id == "scripted"
    (info,) = scripted.anthropic.models.list(limit=1000)
    assert type(info).model_validate(info.to_dict()).max_input_tokens == 4096
    assert scripted.http.get("/v1/models?client_version=1").json()["models"] == []
