"""Pairs Spillway with the faster of ik_llama.cpp and llama.cpp, over models, prompts and depths.

It times every GGUF in FOLDER, after writing the synthetic ones that are missing there.
"""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

SYNTHETIC = {
    "qwen3.6-q4_k_m": "qwen3.6-35b-a3b --encoding q4_k_m --layers 8",
    "qwen3.6-q8_0": "qwen3.6-35b-a3b --encoding q8_0 --layers 4",
    "glm-5.2-q4_k_xl": "glm-5.2 --encoding q4_k_xl --skip 6 --layers 2 --experts 32",
    "glm-5.2-iq2_xxs": "glm-5.2 --encoding iq2_xxs --skip 6 --layers 2 --experts 32",
    "deepseek-v4-mxfp4": "deepseek-v4-flash --encoding mxfp4 --skip 2 --layers 2 --experts 64",
    "deepseek-v4-iq2_xxs": "deepseek-v4-flash --encoding iq2_xxs --skip 2 --layers 2 --experts 64",
}
DECODED_TOKENS = 32
# A peer takes up to a minute for a cell beyond this, so its flags are tried at this length.
LONG = 1024
RESULT = re.compile(r'"avg_ts": ([\d.]+)')


@dataclass(frozen=True)
class Cell:
    """A prompt of so many tokens, or decode at that depth."""

    is_prefill: bool
    tokens: int

    def __str__(self) -> str:
        return f"{'Prompt' if self.is_prefill else 'Decode at'} {self.tokens:,}"

    @property
    def repeats(self) -> int:
        return 1 if self.tokens >= LONG else 2


PROMPTS = [Cell(True, tokens) for tokens in (4, 64, 512, 4096)]
DECODES = [Cell(False, depth) for depth in (0, 8192)]
Speeds = dict[Cell, float]


def output(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")
    return result.stdout


@dataclass(frozen=True)
class Peer:
    program: str
    flags: str
    is_ik: bool

    def time(self, model: Path, cells: list[Cell], threads: int) -> Speeds:
        file = min(model.glob("*.gguf")) if model.is_dir() else model

        def run(repeats: int, *tests: object) -> list[float]:
            command = [self.program, "-m", file, "-t", threads, "-r", repeats, "-o", "json"]
            text = output(*command, *self.flags.split(), *tests)
            return [float(rate) for rate in RESULT.findall(text)]

        speeds = {}
        # The prompts come first, as in llama-bench's results.
        if short := [cell for cell in PROMPTS + DECODES if cell in cells and cell.tokens < LONG]:
            prompts = ",".join(str(cell.tokens) for cell in short if cell.is_prefill) or "0"
            decoded = 0 if short[-1].is_prefill else DECODED_TOKENS
            rates = run(short[0].repeats, "-p", prompts, "-n", decoded)
            speeds = dict(zip(short, rates, strict=True))
        cold = ["-w", "0"] if self.is_ik else ["--no-warmup"]
        for cell in (cell for cell in cells if cell.tokens >= LONG):
            if cell.is_prefill:
                # A short prompt warms it up, in place of a second long one.
                tests = ["-p", f"128,{cell.tokens}", "-n", "0"]
            elif self.is_ik:
                tests = ["-p", "0", "-n", "0", "-gp", f"{cell.tokens},{DECODED_TOKENS}"]
            else:
                tests = ["-p", "0", "-n", str(DECODED_TOKENS), "-d", str(cell.tokens)]
            speeds[cell] = run(cell.repeats, *cold, *tests)[-1]
        return speeds


@dataclass(frozen=True)
class Contest:
    program: str
    model: Path
    threads: int

    def time_ours(self, cell: Cell) -> float:
        if cell.is_prefill:
            test = ["--prompt", cell.tokens, "--generate", 0]
        else:
            test = ["--prompt", 0, "--generate", DECODED_TOKENS, "--depth", cell.tokens]
        flags = ["--device", "cpu", "--threads", self.threads, "--runs", cell.repeats, "--json"]
        report = json.loads(output(self.program, "bench", "speed", self.model, *test, *flags))
        return float(report["prefill_tps" if cell.is_prefill else "decode_tps"]["median"])

    def fastest(self, peers: list[Peer], cells: list[Cell]) -> dict[Peer, list[Cell]]:
        """The cells that each peer wins, in a trial that the pairs do not count."""
        trials = {cell: Cell(cell.is_prefill, min(cell.tokens, LONG)) for cell in cells}
        speeds = {peer: peer.time(self.model, [*trials.values()], self.threads) for peer in peers}
        wins: dict[Peer, list[Cell]] = {}
        for cell, trial in trials.items():
            winner = max((speeds[peer][trial], i) for i, peer in enumerate(peers))[1]
            wins.setdefault(peers[winner], []).append(cell)
        return wins

    def pair(self, peer: Peer, cells: list[Cell], ours_first: bool) -> list[tuple[float, float]]:
        if ours_first:
            ours = [self.time_ours(cell) for cell in cells]
        theirs = peer.time(self.model, cells, self.threads)
        if not ours_first:
            ours = [self.time_ours(cell) for cell in cells]
        return [(speed, theirs[cell]) for speed, cell in zip(ours, cells, strict=True)]


def time_model(
    contest: Contest, peers: list[Peer], cells: list[Cell], options: argparse.Namespace
) -> tuple[Speeds, dict[str, object]]:
    """Each cell's median ratio, and all that was measured."""
    pairs: dict[Cell, list[tuple[float, float]]] = {cell: [] for cell in cells}
    names: dict[Cell, str] = {}
    for peer, won in contest.fastest(peers, cells).items():
        for turn in range(options.pairs):
            due = [cell for cell in won if cell.tokens < LONG or turn < options.long_pairs]
            for cell, pair in zip(due, contest.pair(peer, due, turn % 2 == 0), strict=True):
                pairs[cell].append(pair)
        names |= dict.fromkeys(won, f"{'ik_' if peer.is_ik else ''}llama.cpp {peer.flags}")
    details: dict[str, object] = {
        str(cell): {"peer": names[cell], "ours_and_theirs": pairs[cell]} for cell in cells
    }
    return {cell: median(a / b for a, b in pairs[cell]) for cell in cells}, details


def summarise(name: str, ratios: dict[str, Speeds], cells: list[Cell]) -> None:
    chosen = [(row[cell], model, str(cell)) for model, row in ratios.items() for cell in cells]
    worst, model, cell = min(chosen)
    mean = geometric_mean(ratio for ratio, _, _ in chosen)
    print(f"{name}: geometric mean {mean:.2f}, worst cell {worst:.2f} ({model}, {cell})")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ik", required=True, help="ik_llama.cpp's llama-bench")
    parser.add_argument("--llama-cpp", help="llama.cpp's llama-bench")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    parser.add_argument("--prefill-only", action="store_true", help="of 64 tokens and more")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--long-pairs", type=int, default=1, help="of 4,096 tokens and more")
    parser.add_argument("--json", type=Path, help="a file for every pair's speeds")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    for name, recipe in SYNTHETIC.items():
        if re.search(options.only, name) and not (options.folder / name).exists():
            output(options.program, "bench", "synth", *recipe.split(), options.folder / name)
    peers = [Peer(options.ik, f"-rtr {repack} -thp 1 -ub 2048", True) for repack in (0, 1)]
    if options.llama_cpp:
        peers.append(Peer(options.llama_cpp, "-fa 1 -ub 2048", False))
    cells = PROMPTS[1:] if options.prefill_only else PROMPTS + DECODES

    print(f"| Model | {' | '.join(map(str, cells))} |\n|---|{'--:|' * len(cells)}")
    ratios, details = {}, {}
    for model in sorted(options.folder.iterdir()):
        name = model.name.removesuffix(".gguf")
        if not re.search(options.only, name):
            continue
        contest = Contest(options.program, model, options.threads)
        ratios[name], details[name] = time_model(contest, peers, cells, options)
        row = " | ".join(f"{ratio:.2f}" for ratio in ratios[name].values())
        print(f"| {name} | {row} |", flush=True)
        if options.json:
            options.json.write_text(json.dumps(details) + "\n")
    print()
    summarise("Prefill of 64 tokens and more", ratios, PROMPTS[1:])
    if not options.prefill_only:
        summarise("Decode", ratios, DECODES)


if __name__ == "__main__":
    main()
