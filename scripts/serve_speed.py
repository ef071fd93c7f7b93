"""Pairs decoding through `spillway serve` with `bench speed`, and several streams with one.

Usage: serve_speed.py PROGRAM MODEL. The model must fit in RAM twice.
"""

import argparse
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from served import Answer, Server, decode_rate, serve

PROMPT_TOKENS = 8


@dataclass(frozen=True)
class Client:
    server: Server
    tokens: int

    def complete(self, prompt: list[int]) -> Answer:
        return self.server.complete(prompt, max_tokens=self.tokens, temperature=0)


def bench_rate(program: str, model: str, tokens: int) -> float:
    flags = ["--prompt", "0", "--generate", str(tokens), "--depth", str(PROMPT_TOKENS)]
    command = [program, "bench", "speed", model, *flags, "--runs", "1", "--json"]
    return float(json.loads(subprocess.check_output(command))["decode_tps"]["median"])


def spread(ratios: list[float]) -> dict[str, float]:
    return {"median": statistics.median(ratios), "min": min(ratios), "max": max(ratios)}


def random_prompt() -> list[int]:
    return random.sample(range(256, 30000), PROMPT_TOKENS)


def against_bench(client: Client, options: argparse.Namespace) -> dict[str, float]:
    """Each run of `bench speed` stands between two streams, so that a drift cancels."""
    served = [decode_rate([client.complete(random_prompt())])]
    ratios = []
    for _ in range(options.pairs):
        bench = bench_rate(options.program, options.model, options.tokens)
        served.append(decode_rate([client.complete(random_prompt())]))
        ratios.append(statistics.mean(served[-2:]) / bench)
    return spread(ratios)


def against_one_stream(client: Client, options: argparse.Namespace) -> dict[str, object]:
    ratios = []
    same_text = True
    for _ in range(options.rounds):
        prompts = [random_prompt() for _ in range(options.streams)]
        alone = [client.complete(prompt) for prompt in prompts]
        with ThreadPoolExecutor(options.streams) as pool:
            together = list(pool.map(client.complete, prompts))
        same_text &= [answer.text for answer in alone] == [answer.text for answer in together]
        ratios.append(
            decode_rate(together) / statistics.mean(decode_rate([answer]) for answer in alone)
        )
    return {**spread(ratios), "same_text": same_text}


def wait_for_experts(server: Server) -> None:
    """They load in the background."""
    while (status := server.call("/status"))["experts"]["bytes_read"] < status["disk"]["experts"]:
        time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--pairs", type=int, default=25, help="of one stream and `bench speed`")
    parser.add_argument("--rounds", type=int, default=5, help="of several streams and one")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--streams", type=int, default=4)
    options = parser.parse_args()

    with serve(options.program, options.model) as server:
        wait_for_experts(server)
        client = Client(server, options.tokens)
        ratios = {
            "one_stream_over_bench": against_bench(client, options),
            "together_over_one_stream": against_one_stream(client, options),
        }
    print(json.dumps(ratios, indent=2))


if __name__ == "__main__":
    main()
