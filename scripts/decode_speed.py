"""Compares decoding with a feature off and on, and checks that the text is the same.

Usage: decode_speed.py PROGRAM MODEL TASK FEATURE [FLAGS FOR BOTH...]
Two servers take turns at short answers, so that a machine whose speed drifts slows both alike.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

FILE = (Path(__file__).parent / "tidy.py").read_text()
TASKS = {
    "rewrite": "```python\n{file}```\n\nRename the class Source to {name}. Change nothing else, "
    "and reply with the whole file.",
    "story": "Write a long story about a {name}.",
}
NAMES = ["Keeper", "Pilot", "Farmer", "Robot", "Baker", "Spy", "Nurse", "Thief", "Dragon", "Judge"]
OFF = {"draft": "0", "look-ahead": "off"}


class Server:
    def __init__(self, address: str) -> None:
        self.address = address
        self.rates: list[float] = []

    def call(self, path: str, body: Any = None) -> Any:
        connection = HTTPConnection(self.address)
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        response = connection.getresponse()
        return json.load(response) if response.status == HTTPStatus.OK else None

    def answer(self, prompt: str, tokens: int) -> Any:
        messages = [{"role": "user", "content": prompt}]
        body = {"messages": messages, "max_tokens": tokens, "temperature": 0}
        message = self.call("/v1/chat/completions", body)["choices"][0]["message"]
        self.rates.append(self.call("/status")["recent"][0]["decode_tps"])
        return message


@contextmanager
def serve(command: list[str]) -> Iterator[Server]:
    pipes = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdout=pipes[0], stderr=pipes[1], text=True) as process:
        try:
            assert process.stdout
            server = Server(process.stdout.readline().split("http://")[1].strip())
            while not server.call("/health"):
                time.sleep(0.2)
            yield server
        finally:
            process.terminate()


def compare(command: list[str], options: argparse.Namespace, first: int) -> tuple[float, float]:
    """The mean rates, off and on, of a new pair of servers."""
    with serve([*command, OFF[options.feature]]) as off, serve([*command, options.on]) as on:
        for turn in range(first, first + 1 + options.pairs):
            prompt = TASKS[options.task].format(file=FILE, name=NAMES[turn % len(NAMES)])
            order = (off, on) if turn % 2 else (on, off)
            one, other = (server.answer(prompt, options.tokens) for server in order)
            if one != other:
                raise SystemExit(f"the answers differ: {one} and {other}")
        # The first pair filled the caches.
        before, after = (statistics.geometric_mean(server.rates[1:]) for server in (off, on))
        print(f"off {before:.2f}, on {after:.2f}, {on.call('/status')['drafts']}", flush=True)
        return before, after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("feature", choices=OFF)
    parser.add_argument("--on", default="auto", help="the feature's other setting")
    parser.add_argument("--rounds", type=int, default=6, help="each with new servers")
    parser.add_argument("--pairs", type=int, default=4, help="of answers, in a round")
    parser.add_argument("--tokens", type=int, default=48)
    options, flags = parser.parse_known_args()

    command = [options.program, "serve", options.model, "--port", "0", "--private", *flags]
    command.append(f"--{options.feature}")
    rates = [compare(command, options, i * (1 + options.pairs)) for i in range(options.rounds)]
    ratios = [after / before for before, after in rates]
    print(f"ratio {statistics.median(ratios):.3f} ({min(ratios):.3f}-{max(ratios):.3f})")


if __name__ == "__main__":
    main()
