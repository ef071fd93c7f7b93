"""Quantises a model in each of llama-quantize's presets, and compares perplexity with llama.cpp's.

Usage: presets_check.py PROGRAM LLAMA_BIN MODEL.gguf CALIBRATION.txt TEXT.txt [PRESET...]
LLAMA_BIN is the folder of llama.cpp's programs, and the model is unquantised. A preset passes if
Spillway's perplexity is within 1% of llama.cpp's on the same file, or closer to the original's.
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

# llama-perplexity cuts the text into chunks, and scores the second half of each.
CHUNK = 512


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def run(*command: object) -> str:
    """What the command logged."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")
    return result.stderr


def all_presets(llama: Path) -> list[str]:
    usage = output(llama / "llama-quantize", "--help")
    return re.findall(r"^ *\d+ +or +(\w+) *: (?!alias)", usage, re.MULTILINE)


def their_perplexity(options: argparse.Namespace, model: Path) -> float:
    command = [options.llama / "llama-perplexity", "-m", model, "-f", options.text]
    log = run(*command, "-c", CHUNK, "-b", CHUNK, "--chunks", options.chunks)
    return float(re.findall(r"Final estimate: PPL = (\S+)", log)[0])


def our_perplexity(program: str, model: Path, chunks: list[list[int]], folder: Path) -> float:
    ids, saved = folder / "ids.txt", folder / "logits.npy"
    losses = []
    for chunk in chunks:
        ids.write_text(" ".join(map(str, chunk)))
        run(program, "score", model, "--token-ids", ids, "--logits", saved)
        logits = np.load(saved)[CHUNK // 2 : -1]
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(logits)), chunk[CHUNK // 2 + 1 :]]
        losses.append(np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen))
    return math.exp(np.mean(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    for name in ("llama", "model", "calibration", "text"):
        parser.add_argument(name, type=Path)
    parser.add_argument("presets", nargs="*", help="by default, all")
    parser.add_argument("--chunks", type=int, default=4)
    parser.add_argument("--keep", type=Path, help="a folder for the files, which are then reused")
    options = parser.parse_args()
    llama = options.llama

    tokenize = [llama / "llama-tokenize", "-m", options.model, "-f", options.text]
    tokens = json.loads(output(*tokenize, "--ids", "--no-escape", "--log-disable"))
    chunks = [tokens[i * CHUNK : (i + 1) * CHUNK] for i in range(options.chunks)]
    failed = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        imatrix = (options.keep or scratch) / "imatrix.gguf"
        if not imatrix.exists():
            run(
                llama / "llama-imatrix",
                "-m",
                options.model,
                "-f",
                options.calibration,
                "-o",
                imatrix,
            )
        original = their_perplexity(options, options.model)
        print("| Preset | llama.cpp | Spillway | Ratio |\n|---|--:|--:|--:|")
        print(f"| Original | {original:.5g} | | |")
        for preset in options.presets or all_presets(llama):
            model = (options.keep or scratch) / f"{preset}.gguf"
            if not model.exists():
                run(llama / "llama-quantize", "--imatrix", imatrix, options.model, model, preset)
            theirs = their_perplexity(options, model)
            ours = our_perplexity(options.program, model, chunks, scratch)
            print(f"| {preset} | {theirs:.5g} | {ours:.5g} | {ours / theirs:.4f} |", flush=True)
            if not (
                abs(ours / theirs - 1) <= 0.01 or abs(ours - original) < abs(theirs - original)
            ):
                failed.append(preset)
            if not options.keep:
                model.unlink()
    if failed:
        raise SystemExit(f"further from the original than llama.cpp: {', '.join(failed)}")


if __name__ == "__main__":
    main()
