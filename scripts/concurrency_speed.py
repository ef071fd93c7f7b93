"""Measures how decoding scales with the number of concurrent requests to `spillway serve`.

Flags that it does not know, such as --ram, go to the server.
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from served import Server, serve

PROMPT_TOKENS = 4
POLL_SECONDS = 0.1


def complete(server: Server, tokens: int) -> None:
    """Samples with a seed of its own, so that a model of random weights does not loop."""
    body = {"prompt": random.sample(range(256, 30000), PROMPT_TOKENS), "max_tokens": tokens}
    sampling = {"temperature": 5, "top_k": 200, "seed": random.getrandbits(31)}
    server.call("/v1/completions", {**body, **sampling})


def measure(server: Server, requests: int, tokens: int) -> dict[str, float]:
    """Counts only the time in which all the requests are decoding."""
    samples: list[Any] = []
    with ThreadPoolExecutor(requests) as pool:
        answers = [pool.submit(complete, server, tokens) for _ in range(requests)]
        while not any(answer.done() for answer in answers):
            samples.append(server.call("/status"))
            time.sleep(POLL_SECONDS)
        for answer in answers:
            answer.result()
    prefilled = samples[-1]["work"]["prefill_tokens"]
    first, *_, last = (
        status
        for status in samples
        if status["requests"]["running"] == requests
        and status["work"]["prefill_tokens"] == prefilled
    )
    decoded = last["work"]["generated_tokens"] - first["work"]["generated_tokens"]
    read = last["experts"]["bytes_read"] - first["experts"]["bytes_read"]
    seconds = last["work"]["at_s"] - first["work"]["at_s"]
    return {"tokens_per_second": decoded / seconds, "mb_per_token": read / decoded / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--requests", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()

    results: dict[int, list[dict[str, float]]] = defaultdict(list)
    most = str(max(options.requests))
    with serve(
        options.program, options.model, "--parallel", most, "--queue", most, *flags, quiet=True
    ) as server:
        measure(server, max(options.requests), options.tokens)  # fills the expert cache
        for _ in range(options.rounds):
            for requests in options.requests:
                results[requests].append(measure(server, requests, options.tokens))
    for requests, rounds in results.items():
        figures = {name: [each[name] for each in rounds] for name in rounds[0]}
        summary = {
            name: f"{statistics.median(values):.1f} ({min(values):.1f}-{max(values):.1f})"
            for name, values in figures.items()
        }
        print(json.dumps({"requests": requests, **summary}))


if __name__ == "__main__":
    main()
