"""`bench agent` against our own server, and against a mock that streams as others do."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import configs
from support.qwen_text import call_markup, write_text_files
from support.safetensors_folder import write_folder
from support.weights import random_weights

SMALL = {"scale": 0.05, "generate": 4}


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def saying(text):
    return [chunk(role="assistant", content=None), chunk(content=text), chunk("stop")]


def calling(name, **arguments):
    text = json.dumps(arguments)
    pieces = [{"name": name, "arguments": text[:1]}, {"arguments": text[1:]}]
    calls = [chunk(tool_calls=[{"index": 0, "id": "a", "function": piece}]) for piece in pieces]
    return [*calls, chunk("tool_calls")]


class Mock(HTTPServer):
    """`answer` maps a request to its chunks. Its lines end in CRLF."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: saying("OK")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.send_response(200 if self.path == "/v1/chat/completions" else 404)
        self.end_headers()
        events = [f"data: {json.dumps(event)}\r\n\r\n" for event in self.server.answer(request)]
        self.wfile.write("".join([": hello\r\n\r\n", *events, "data: [DONE]\r\n\r\n"]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def play(spillway, mock, workload, **flags):
    report = spillway.json("bench", "agent", url=mock.url, model="m", workload=workload, **flags)
    return report["workloads"][workload]


def test_a_seed_fixes_the_requests(spillway, mock):
    def requests(seed, answer):
        mock.requests, mock.answer = [], lambda request: saying(answer)
        play(spillway, mock, "editing", seed=seed, **SMALL)
        return mock.requests

    first = requests(1, "Yes")
    assert requests(1, "No") == first != requests(2, "Yes")


def test_coding_appends_and_editing_rewrites(spillway, mock):
    def extends(workload):
        mock.requests = []
        kinds = [turn["kind"] for turn in play(spillway, mock, workload)["requests"]]
        main = [
            r["messages"] for r, kind in zip(mock.requests, kinds, strict=True) if kind != "side"
        ]
        assert len(main[0][0]["content"]) > 30_000
        return kinds, [new[: len(old)] == old for old, new in zip(main, main[1:], strict=False)]

    kinds, extended = extends("coding")
    assert kinds == ["opening"] + ["later"] * 6
    assert all(extended)
    kinds, extended = extends("editing")
    assert (kinds.count("side"), extended.count(False)) == (3, 3)


def test_what_a_server_does_not_report_is_null(spillway, mock):
    summary = play(spillway, mock, "coding", **SMALL)
    assert summary["computed_tokens"] is summary["recomputed_tokens"] is None
    assert summary["decode_tps"] is None
    assert summary["killed"] == {"120": 0, "600": 0}
    later = sorted(turn["ttft_s"] for turn in summary["requests"][1:])
    assert summary["later_ttft_s"]["worst"] == later[-1]
    assert summary["later_ttft_s"]["median"] == pytest.approx((later[2] + later[3]) / 2)
    assert summary["opening_ttft_s"]["worst"] == summary["requests"][0]["ttft_s"]


def test_a_server_with_no_cache_recomputes_every_earlier_prompt(spillway, mock):
    def answer(request):
        tokens = 100 * len(request["messages"])
        usage = {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 0}}
        return [*saying("OK"), {"choices": [], "usage": usage}]

    mock.answer = answer
    summary = play(spillway, mock, "coding", **SMALL)
    prompts = [100 * len(request["messages"]) for request in mock.requests]
    assert summary["computed_tokens"] == sum(prompts)
    assert summary["recomputed_tokens"] == sum(prompts[:-1])


def solve(request):
    """An agent that does each task as asked."""
    task = request["messages"][1]["content"]
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    match task.split()[0], results:
        case "What", []:
            return calling("read_file", path="door.txt")
        case "Create", []:
            return calling("write_file", path="word.txt", content=task.split()[-1][:-1] + "\n")
        case "start.txt", [] | [_]:
            return calling("read_file", path=results[0] if results else "start.txt")
        case "Each", []:
            return calling("list_files")
        case "Each", [names, *numbers] if len(numbers) < 2:
            return calling("read_file", path=names.split()[len(numbers)])
        case "Each", [_, *numbers]:
            return saying(f"It is {sum(map(int, numbers))}.")
        case "In", []:
            return calling("read_file", path="app.ini")
        case "In", [text]:
            port = re.search(r"\d+", task)[0]
            return calling("write_file", path="app.ini", content=text.replace("80", port))
    return saying(results[-1])


@pytest.mark.parametrize(
    ("agent", "completed", "requests"),
    [
        (solve, 5, 14),
        (lambda request: saying("Done."), 0, 5),
        (lambda request: saying(" ".join(map(str, range(1001)))), 0, 5),
        (lambda request: calling("format_disk"), 0, 40),
        (lambda request: [] if "door" in str(request) else solve(request), 4, 13),
    ],
    ids=["solves", "only claims to", "guesses everything", "never stops", "one error"],
)
def test_tasks_are_checked(spillway, mock, agent, completed, requests):
    mock.answer = agent
    summary = play(spillway, mock, "tasks")
    assert (summary["completed"], summary["attempted"]) == (completed, 5)
    assert len(mock.requests) == requests


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [([chunk(content="cut")], "ends before"), ([{"error": {"message": "no memory"}}], "no memory")],
)
def test_a_broken_stream_fails_the_run(spillway, mock, chunks, expected):
    mock.answer = lambda request: chunks
    assert expected in spillway.refusal("bench", "agent", url=mock.url, model="m")


def test_our_server_with_a_key(spillway, start_scripted):
    server = start_scripted(api_key="secret")
    assert "401" in spillway.refusal("bench", "agent", url=server.url)
    server.script(call_markup("read_file", path="door.txt"))
    table = spillway.output("bench", "agent", url=server.url, api_key="secret", workload="tasks")
    assert re.search(r"Tasks completed +0\n +of +5\n", table)
    assert re.search(r"<tool_response>\n\d{3}\n", server.prompts()[1])


def test_our_server_computes_nothing_twice(spillway, serve, tmp_path):
    config = configs.qwen3_5_moe(max_position_embeddings=32768)
    model = write_text_files(write_folder(tmp_path / "model", config, random_weights(config)))
    server = serve(model)
    flags = ["--workload", "coding", "--workload", "editing"]
    workloads = spillway.json("bench", "agent", *flags, url=server.url, **SMALL)["workloads"]
    assert list(workloads) == ["coding", "editing"]
    for summary in workloads.values():
        # A turn's opening words are not in the next prompt.
        assert summary["recomputed_tokens"] < 64 * len(summary["requests"])
        assert summary["computed_tokens"] > summary["requests"][0]["prompt_tokens"]
