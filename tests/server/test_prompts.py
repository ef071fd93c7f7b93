"""What goes into a prompt beyond the template's own rendering. A script stands in for the model."""

import json
import re

import pytest

from support.qwen_text import call_markup

HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"properties": {"at": {"type": "string"}, "zoom": {"type": "array"}}}
LOOK = {"type": "function", "function": {"name": "look", "parameters": SCHEMA}}


def chat(server, messages):
    body = {"messages": messages, "tools": [LOOK], "temperature": 0}
    reply = server.http.post("/v1/chat/completions", json=body).raise_for_status().json()
    return reply["choices"][0]["message"], reply["usage"]["prompt_tokens"]


def results(message):
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": f"result {index}"}
        for index, call in enumerate(message["tool_calls"])
    ]


def as_a_client_keeps_it(message, **changes):
    """Without the reasoning, and with the arguments in another order and spacing."""
    calls = []
    for call in message["tool_calls"]:
        arguments = json.loads(call["function"]["arguments"]) | changes
        text = json.dumps(dict(reversed(arguments.items())), indent=1)
        calls.append(call | {"function": call["function"] | {"arguments": text}})
    return {"role": "assistant", "content": message["content"], "tool_calls": calls}


CALLS = call_markup("look", at="é", zoom="[1.50,2]") + "\n" + call_markup("look", at="sea")


def test_a_reply_is_replayed_as_it_was_written(scripted):
    scripted.script({"reasoning": "Look first.", "text": f"One moment.\n{CALLS}"})
    message, _ = chat(scripted, HI)
    turn = [*HI, as_a_client_keeps_it(message), *reversed(results(message))]
    chat(scripted, turn)
    chat(scripted, [*turn, *HI])

    first, second, third = scripted.prompts()
    assert second.startswith(f"{first}Look first.\n</think>\n\nOne moment.\n{CALLS}<|im_end|>")
    assert second.index("result 0") < second.index("result 1")
    assert f"assistant\nOne moment.\n\n{CALLS}<|im_end|>" in third


def test_a_reply_is_restored_once_however_often_it_is_repeated(scripted):
    scripted.script({"reasoning": "Look first.", "text": CALLS})
    message, _ = chat(scripted, HI)
    chat(scripted, HI + [as_a_client_keeps_it(message), *results(message)] * 3)

    first, second = scripted.prompts()
    assert second.startswith(f"{first}Look first.")
    assert (second.count("Look first."), second.count("result 1")) == (1, 3)


def test_results_take_the_order_of_their_calls_and_strays_come_last(scripted):
    function = {"name": "look", "arguments": "{}"}
    calls = [{"id": str(number), "function": function} for number in range(300)]
    message = {"role": "assistant", "tool_calls": calls}
    strays = [{"role": "tool", "tool_call_id": name, "content": f"result {name}"} for name in "ba"]
    chat(scripted, [*HI, message, *strays, *reversed(results(message))])
    assert re.findall(r"result (\w+)\n", scripted.prompts()[0]) == [*map(str, range(300)), "b", "a"]


def test_what_the_client_changed_is_not_replayed(scripted):
    scripted.script({"reasoning": "Look first.", "text": f"One moment.\n{CALLS}"})
    message, _ = chat(scripted, HI)
    chat(scripted, [*HI, as_a_client_keeps_it(message, at="land"), *results(message)])
    chat(scripted, [*HI, message | {"content": "Wait."}, *results(message)])

    _, other_call, other_text = scripted.prompts()
    assert "land" in other_call
    assert "sea" not in other_call
    assert f"Wait.\n\n{CALLS}" in other_text


@pytest.mark.parametrize(
    ("hub_id", "opening"),
    [
        ("ibm-granite/granite-3.1-1b-a400m-instruct", "<|tool_call|>"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "<tool_call>"),
    ],
)
def test_templates_that_leave_calls_out(start_scripted, hub_model, hub_id, opening):
    from transformers import AutoTokenizer

    server = start_scripted(hub_model(hub_id))
    tokenizer = AutoTokenizer.from_pretrained(hub_model(hub_id))

    def prompt_with(argument):
        function = {"name": "look", "arguments": json.dumps({"at": argument})}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
        length = chat(server, [*HI, message, *results(message)])[1]
        text = server.prompts()[-1]
        return text, length - len(tokenizer.encode(text, add_special_tokens=False))

    text, extra_tokens = prompt_with("sky")
    assert text.index("zoom") < text.rindex(opening) < text.index('"sky"') < text.index("result 0")
    assert extra_tokens == 0
    # The reference reads this as one control token, and the server as several of text.
    assert prompt_with(tokenizer.eos_token)[1] > 0


def test_a_started_reply_cannot_also_fit_a_schema(scripted):
    body = {"messages": [*HI, {"role": "assistant", "content": "{"}], "max_tokens": 9}
    body["output_config"] = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    response = scripted.http.post("/v1/messages", json=body)
    assert response.status_code == 400
    assert "drop the last assistant message" in response.text
