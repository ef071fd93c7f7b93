"""One way to ask through each official SDK, whole or through its stream accumulator."""

import json
from dataclasses import dataclass, field


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    is_cut: bool = False
    prompt_tokens: int = 0  # with the cached ones
    cached_tokens: int = 0
    generated_tokens: int = 0


def _chat(server, stream, words, tools, force, schema, limit, extra):
    request = {"model": "any", "messages": [{"role": "user", "content": words}]}
    request |= {"max_completion_tokens": limit, "extra_body": extra}
    if tools:
        request["tools"] = [{"type": "function", "function": tool} for tool in tools]
    if force:
        request["tool_choice"] = {"type": "function", "function": {"name": force}}
    if schema:
        described = {"name": "answer", "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    api = server.openai.chat.completions
    if stream:
        with api.stream(**request, stream_options={"include_usage": True}) as events:
            completion = events.until_done().current_completion_snapshot
    else:
        completion = api.create(**request)
    (choice,), usage = completion.choices, completion.usage
    calls = [call.function for call in choice.message.tool_calls or []]
    assert choice.finish_reason in ("length", "tool_calls" if calls else "stop")
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    return Answer(
        choice.message.content or "",
        getattr(choice.message, "reasoning_content", ""),
        [(call.name, json.loads(call.arguments)) for call in calls],
        choice.finish_reason == "length",
        usage.prompt_tokens,
        usage.prompt_tokens_details.cached_tokens,
        usage.completion_tokens,
    )


def _responses(server, stream, words, tools, force, schema, limit, extra):
    request = {"model": "any", "input": words, "max_output_tokens": limit, "extra_body": extra}
    request["tools"] = [{"type": "function", **tool} for tool in tools]
    if force:
        request["tool_choice"] = {"type": "function", "name": force}
    if schema:
        request["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
    if stream:
        with server.openai.responses.stream(**request) as events:
            seen = list(events)
        response = seen[-1].response
        deltas = [event.delta for event in seen if event.type == "response.output_text.delta"]
        assert "".join(deltas) == response.output_text
        assert [event.sequence_number for event in seen] == list(range(len(seen)))
    else:
        response = server.openai.responses.create(**request)
    assert response.status in ("completed", "incomplete"), response.error
    items, usage = response.output, response.usage
    assert usage.total_tokens == usage.input_tokens + usage.output_tokens
    return Answer(
        response.output_text,
        "".join(item.content[0].text for item in items if item.type == "reasoning"),
        [(item.name, json.loads(item.arguments)) for item in items if item.type == "function_call"],
        response.status == "incomplete",
        usage.input_tokens,
        usage.input_tokens_details.cached_tokens,
        usage.output_tokens,
    )


def _messages(server, stream, words, tools, force, schema, limit, extra):
    request = {"model": "any", "messages": [{"role": "user", "content": words}]}
    request |= {"max_tokens": limit, "thinking": {"type": "adaptive"}, "extra_body": extra}
    request["tools"] = [
        {"input_schema" if key == "parameters" else key: value for key, value in tool.items()}
        for tool in tools
    ]
    if force:
        request["tool_choice"] = {"type": "tool", "name": force, "disable_parallel_tool_use": True}
    if schema:
        request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    if stream:
        with server.anthropic.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = server.anthropic.messages.create(**request)
    blocks, usage = message.content, message.usage
    calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
    is_cut = message.stop_reason in ("max_tokens", "model_context_window_exceeded")
    assert is_cut or message.stop_reason == ("tool_use" if calls else "end_turn")
    assert all(block.text for block in blocks if block.type == "text")
    assert all(block.thinking and block.signature for block in blocks if block.type == "thinking")
    return Answer(
        "".join(block.text for block in blocks if block.type == "text"),
        "".join(block.thinking for block in blocks if block.type == "thinking"),
        calls,
        is_cut,
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        usage.cache_read_input_tokens,
        usage.output_tokens,
    )


APIS = {"chat": _chat, "responses": _responses, "messages": _messages}
PATHS = {
    "chat": "/v1/chat/completions",
    "completions": "/v1/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
}


def ask(server, api, stream, words="Hi", *, tools=(), force=None, schema=None, limit=999, **extra):
    """A tool is {"name", "parameters", ...}, and `force` names one. `extra` goes in the body."""
    return APIS[api](server, stream, words, tools, force, schema, limit, extra)


def plain_body(api, words="Hi", limit=999):
    """The least that a route takes."""
    messages = {"messages": [{"role": "user", "content": words}], "max_tokens": limit}
    return {
        "chat": messages,
        "completions": {"prompt": words, "max_tokens": limit},
        "responses": {"input": words, "max_output_tokens": limit},
        "messages": messages,
    }[api]
