"""Pairs `spillway run` with a feature off and on, and checks that the text is the same.

Usage: decode_speed.py PROGRAM MODEL TASK FEATURE [FLAGS FOR BOTH...]
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

FILE = (Path(__file__).parent / "tidy.py").read_text()
TASKS = {
    "rewrite": "Rename the class Source to Unit in this file. Change nothing else, and reply with "
    f"the whole file.\n\n```python\n{FILE}```",
    "story": "Write a long story about a lighthouse keeper.",
}
OFF = {"draft": "0", "look-ahead": "off"}


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3f} ({min(values):.3f}-{max(values):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("feature", choices=OFF)
    parser.add_argument("--on", default="auto", help="the feature's other setting")
    parser.add_argument("--pairs", type=int, default=5)
    options, flags = parser.parse_known_args()

    def run(setting: str) -> Any:
        # --private keeps one run from learning from another.
        command = [options.program, "run", options.model, "--json", "--private", *flags]
        command += [f"--{options.feature}", setting]
        return json.loads(subprocess.check_output(command, input=TASKS[options.task], text=True))

    off: list[Any] = []
    on: list[Any] = []
    for pair in range(options.pairs):
        turns = [(off, OFF[options.feature]), (on, options.on)]
        for replies, setting in turns[:: -1 if pair % 2 else 1]:
            replies.append(run(setting))
    if len({reply["text"] for reply in off + on}) > 1:
        raise SystemExit("the texts differ; with a model that samples, give --seed")

    before, after = ([reply["timings"]["decode_tps"] for reply in side] for side in (off, on))
    print(f"off {spread(before)}, on {spread(after)} tokens per second")
    print("ratio", spread([b / a for a, b in zip(before, after, strict=True)]))
    print(json.dumps({key: on[-1][key] for key in ("generated_tokens", "drafts", "experts")}))


if __name__ == "__main__":
    main()
