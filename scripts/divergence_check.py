"""Compares Spillway's and llama.cpp's KL divergence from `--reference`, on the same GGUF files.

A file passes if Spillway's is no more than llama.cpp's.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
# llama-perplexity keeps log-probabilities down to this far below the highest.
FLOOR = 16


def run(*command: object) -> None:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")


def normalised(logits: Floats) -> Floats:
    """Log-probabilities, with the same floor for both engines."""
    logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -FLOOR)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def theirs(options: argparse.Namespace, model: Path, saved: Path) -> list[tuple[list[int], Floats]]:
    """Each chunk's tokens, and the logits of its second half but the last."""
    size = options.chunk_tokens
    command = [options.perplexity, "-m", model, "-f", options.text, "-c", size, "-b", size]
    run(*command, "--chunks", options.chunks, "--save-all-logits", saved)
    with saved.open("rb") as file:
        _, vocabulary, chunks = map(int, np.fromfile(file, np.int32, 3, offset=len("_logits_")))
        tokens = np.fromfile(file, np.int32, chunks * size).reshape(chunks, size)
        row = [("unit", "f4"), ("least", "f4"), ("codes", "u2", vocabulary + vocabulary % 2)]
        rows = np.fromfile(file, np.dtype(row)).reshape(chunks, -1)
    return [
        (ids.tolist(), of_chunk["codes"][:, :vocabulary] * of_chunk["unit"][:, None])
        for ids, of_chunk in zip(tokens, rows, strict=True)
    ]


def ours(program: str, model: Path, tokens: list[int], folder: Path, *flags: str) -> Floats:
    ids, saved = folder / "ids.txt", folder / "logits.npy"
    ids.write_text(" ".join(map(str, tokens)))
    run(program, "score", model, "--token-ids", ids, "--logits", saved, *flags)
    return normalised(np.load(saved)[len(tokens) // 2 : -1])


def divergence(reference: Floats, other: Floats) -> float:
    return float((np.exp(reference) * (reference - other)).sum(axis=1, dtype=np.float64).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("perplexity", help="llama.cpp's llama-perplexity")
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help="whose tokenizers add no BOS token")
    parser.add_argument("--chunks", type=int, default=4)
    parser.add_argument("--chunk-tokens", type=int, default=512)
    options = parser.parse_args()

    failed = []
    print("| File | llama.cpp | Spillway |\n|---|--:|--:|")
    for model in options.models:
        pairs = []
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for tokens, logits in theirs(options, model, folder / "theirs"):
                reference = ours(options.program, model, tokens, folder, "--reference")
                fast = ours(options.program, model, tokens, folder)
                pairs.append([divergence(reference, of) for of in (normalised(logits), fast)])
        their_mean, our_mean = np.mean(pairs, axis=0)
        print(f"| {model} | {their_mean:.2g} | {our_mean:.2g} |", flush=True)
        if not our_mean <= their_mean:
            failed.append(str(model))
    if failed:
        raise SystemExit(f"further from the reference than llama.cpp: {', '.join(failed)}")


if __name__ == "__main__":
    main()
