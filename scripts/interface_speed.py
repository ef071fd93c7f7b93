"""Divides the speeds of `serve`, `run` and `batch` by those of `bench speed`, on the CPU.

The model must have a chat template, and fit in RAM twice.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from served import Server, decode_rate, serve

DOCS = Path(__file__).resolve().parent.parent / "docs"
PROMPT_CHARACTERS = 2000
BATCH_ITEMS = 16
ON_CPU = ["--device", "cpu"]
# `bench speed` does not speculate.
FLAGS = [*ON_CPU, "--draft", "0"]
Speeds = dict[str, float]


def passage() -> str:
    """A different one each time, so that the prefix cache does not help."""
    text = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))
    start = random.randrange(len(text) - PROMPT_CHARACTERS)
    return text[start : start + PROMPT_CHARACTERS]


@dataclass(frozen=True)
class Interfaces:
    program: str
    model: str
    server: Server
    tokens: int

    def report(self, command: str, *arguments: object, stdin: str = "") -> Any:
        words = [self.program, *command.split(), self.model, *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(words, input=stdin.encode()))

    def bench(self, prompt_tokens: int) -> Speeds:
        def rate(key: str, *flags: object) -> float:
            report = self.report("bench speed", *ON_CPU, "--runs", 1, *flags)
            return float(report[key]["median"])

        decode = ["--prompt", 0, "--depth", prompt_tokens, "--generate", self.tokens]
        return {
            "prefill": rate("prefill_tps", "--prompt", prompt_tokens, "--generate", 0),
            "decode": rate("decode_tps", *decode),
        }

    def serve(self) -> tuple[int, Speeds]:
        start = time.monotonic()
        answer = self.server.complete(passage(), max_tokens=self.tokens, ignore_eos=True)
        prefill = answer.prompt_tokens / (answer.first - start)
        return answer.prompt_tokens, {"prefill": prefill, "decode": decode_rate([answer])}

    def run(self) -> tuple[int, Speeds]:
        flags = ["--raw", "--private", "--max-tokens", self.tokens, *FLAGS]
        report = self.report("run", *flags, stdin=passage())
        speeds = {phase: report["timings"][f"{phase}_tps"] for phase in ("prefill", "decode")}
        return report["prompt_tokens"], speeds

    def batch(self) -> tuple[int, Speeds]:
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder) / "in.jsonl", Path(folder) / "out.jsonl"
            items = (json.dumps({"text": passage()}) + "\n" for _ in range(BATCH_ITEMS))
            source.write_text("".join(items))
            report = self.report("batch", source, out, "--labels", "Yes,No", *ON_CPU)
        return report["tokens"] // BATCH_ITEMS, {"prefill": report["tokens"] / report["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()

    ratios = defaultdict(list)
    with serve(options.program, options.model, *FLAGS) as server:
        server.wait_for_experts()
        interfaces = Interfaces(options.program, options.model, server, options.tokens)
        for _ in range(options.pairs):
            for interface in (interfaces.serve, interfaces.run, interfaces.batch):
                prompt_tokens, speeds = interface()
                bench = interfaces.bench(prompt_tokens)
                for phase, speed in speeds.items():
                    if speed:
                        ratios[f"{interface.__name__}, {phase}"].append(speed / bench[phase])
    for name, values in ratios.items():
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})")


if __name__ == "__main__":
    main()
