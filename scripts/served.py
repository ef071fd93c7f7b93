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

    def complete(self, prompt: list[int], **options: object) -> Answer:
        body = {"prompt": prompt, "stream": True, **options}
        body["stream_options"] = {"include_usage": True}
        lines = [(time.monotonic(), line) for line in self.request("/v1/completions", body)]
        events = [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
        texts = [(at, choice["text"]) for at, event in events for choice in event["choices"]]
        times = [at for at, text in texts if text]
        tokens = events[-1][1]["usage"]["completion_tokens"]
        return Answer("".join(text for _, text in texts), tokens, times[0], times[-1])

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
