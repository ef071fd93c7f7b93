"""`spillway serve` on real weights, through the official SDKs and against transformers."""

import json

import anthropic
import jsonschema
import openai
import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.sdk_calls import APIS, PATHS, ask, plain_body
from support.servers import RealServer

# The SDK marks completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

CONTEXT = 1024
QUESTION = "What is the capital of France?"
PLACE = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "is_capital": {"type": "boolean"}},
    "required": ["city", "is_capital"],
    "additionalProperties": False,
}

every_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture(scope="module")
def smol(hub_model):
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def server(build_dir, smol, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("server")
    with RealServer(build_dir / "spillway", smol, scratch, "--context", CONTEXT) as started:
        yield started


@pytest.fixture(scope="module")
def reference(smol):
    model = AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(smol)


def test_the_answer_is_transformers_in_every_api(server, reference):
    model, tokenizer = reference
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )
    length = prompt["input_ids"].shape[1]
    tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, length:]
    expected = (tokenizer.decode(tokens, skip_special_tokens=True), length, len(tokens))

    answers = [
        ask(server, api, stream, QUESTION, limit=12, temperature=0)
        for api in APIS
        for stream in (False, True)
    ]
    assert {(a.text, a.prompt_tokens, a.generated_tokens) for a in answers} == {expected}
    assert all(length - 8 <= answer.cached_tokens < length for answer in answers[1:])


@every_api
def test_a_forced_call_and_a_schema(server, api):
    tool = {"name": "locate", "parameters": PLACE, "strict": True}
    answer = ask(server, api, True, QUESTION, tools=[tool], force="locate", temperature=0, limit=80)
    ((name, arguments),) = answer.calls
    assert (name, answer.is_cut) == ("locate", False)
    jsonschema.validate(arguments, PLACE)

    answer = ask(server, api, False, QUESTION, schema=PLACE, temperature=0, limit=80)
    jsonschema.validate(json.loads(answer.text), PLACE)


def test_drafts_change_no_constrained_answer_and_are_counted(serve, smol):
    question = 'Repeat this: {"city": "Rome", "is_capital": true}'
    answers = []
    for draft in (0, 5):
        server = serve(smol, "--context", CONTEXT, "--draft", draft, "--private")
        answer = ask(server, "chat", False, question, schema=PLACE, temperature=0, limit=80)
        answers.append((answer.text, answer.generated_tokens))
    assert answers[0] == answers[1]
    accepted = server.wait_until_idle()["drafts"]["accepted"]
    assert accepted > 0
    assert f"spillway_accepted_tokens_total {accepted}\n" in server.http.get("/metrics").text


def test_each_overflow_error(server):
    words = "word " * CONTEXT
    message = rf"prompt is too long: \d+ tokens > {CONTEXT} maximum"
    for api in APIS:
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=message):
            ask(server, api, api != "responses", words)
    *_, failed = server.events(PATHS["responses"], plain_body("responses", words))
    assert failed["response"]["error"]["code"] == "context_length_exceeded"


@pytest.fixture
def exact_server(build_dir, smol, tmp_path):
    flags = ["--context", CONTEXT, "--reference"]
    with RealServer(build_dir / "spillway", smol, tmp_path, *flags) as started:
        yield started


def test_echoed_logprobs_are_transformers(exact_server, reference):
    server, (model, tokenizer) = exact_server, reference
    text = "The quick brown fox jumps over the lazy dog, and then"
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        expected = model(ids).logits[0].log_softmax(-1)

    request = {"model": "m", "echo": True, "logprobs": 2, "temperature": 0}
    (choice,) = server.openai.completions.create(**request, prompt=text, max_tokens=1).choices
    tokens = [*ids[0].tolist(), int(expected[-1].argmax())]
    assert choice.text == tokenizer.decode(tokens)
    scores = choice.logprobs
    assert scores.tokens == [tokenizer.decode(token) for token in tokens]
    chosen = [float(row[token]) for row, token in zip(expected, tokens[1:], strict=True)]
    assert scores.token_logprobs[1:] == pytest.approx(chosen, abs=0.001)
    likeliest = [max(top, key=top.get) for top in scores.top_logprobs[1:]]
    assert likeliest == [tokenizer.decode(token) for token in expected.argmax(-1)]

    (again,) = server.openai.completions.create(
        **request, prompt=ids.tolist(), max_tokens=0
    ).choices
    assert again.logprobs.token_logprobs == scores.token_logprobs[:-1]


def test_sampling_options_reach_the_sampler(server):
    def sample(**options):
        body = {"prompt": "Once upon a time", "max_tokens": 6, "temperature": 3} | options
        return server.http.post(PATHS["completions"], json=body).json()["choices"][0]["text"]

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample(top_k=1) == sample(min_p=1) == sample(top_p=0) == sample(temperature=0)


def test_status_and_metrics_tell_of_the_model(server):
    ask(server, "chat", False, limit=2)
    status = server.wait_until_idle()
    assert status["context"] == CONTEXT
    assert 200e6 < status["ram"]["weights"] < status["ram"]["budget"]
    assert status["speed"]["decode_tps"] > 0
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    assert {f.name: f.samples[0].value for f in families}["spillway_context_tokens"] == CONTEXT


def test_the_default_model_calls_a_tool_unforced(serve, hub_model):
    server = serve(hub_model("ibm-granite/granite-3.1-1b-a400m-instruct"), "--context", CONTEXT)
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"name": "get_weather", "description": "The weather in a city now.", "parameters": city}
    question = "What is the weather in Lisbon now?"
    answer = ask(server, "chat", True, question, tools=[tool], temperature=0, limit=60)
    assert (answer.text, answer.calls) == ("", [("get_weather", {"city": "Lisbon"})])
