"""A private `spillway serve`, for the scripts that time one."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPResponse
from typing import Any


@dataclass(frozen=True)
class Answer:
    text: str
    prompt_tokens: int
    tokens: int
    first: float
    last: float


def decode_rate(answers: list[Answer]) -> float:
    seconds = max(answer.last for answer in answers) - min(answer.first for answer in answers)
    return sum(answer.tokens - 1 for answer in answers) / seconds


@dataclass(frozen=True)
class Server:
    address: str

    def request(self, path: str, body: Any = None) -> HTTPResponse:
        connection = HTTPConnection(self.address)
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        return connection.getresponse()

    def call(self, path: str, body: Any = None) -> Any:
        return json.load(self.request(path, body))

    def complete(self, prompt: str | list[int], **options: object) -> Answer:
        body = {"prompt": prompt, "stream": True, **options}
        body["stream_options"] = {"include_usage": True}
        lines = [(time.monotonic(), line) for line in self.request("/v1/completions", body)]
        events = [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
        texts = [(at, choice["text"]) for at, event in events for choice in event["choices"]]
        times = [at for at, text in texts if text]
        usage = events[-1][1]["usage"]
        text = "".join(text for _, text in texts)
        return Answer(text, usage["prompt_tokens"], usage["completion_tokens"], times[0], times[-1])

    def wait_for_experts(self) -> None:
        """They load in the background, and a GPU takes them while the server is idle."""
        tier = "v" if self.call("/status")["vram"] else "r"
        while set("".join(self.call("/experts")["tiers"])) - {tier}:
            time.sleep(0.2)

    def wait_until_loaded(self) -> bool:
        """False if it ended instead."""
        try:
            while self.request("/health").status != HTTPStatus.OK:
                time.sleep(0.2)
        except ConnectionError:
            return False
        return True


@contextmanager
def serve(program: str, model: str, *flags: str, quiet: bool = False) -> Iterator[Server]:
    """Yields it once the model is loaded."""
    command = [program, "serve", model, "--port", "0", "--private", *flags]
    log = subprocess.DEVNULL if quiet else None
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            assert process.stdout
            address = process.stdout.readline().partition("http://")[2].strip()
            server = Server(address)
            if not address or not server.wait_until_loaded():
                raise SystemExit(f"`{' '.join(command)}` did not start")
            yield server
        finally:
            process.terminate()
