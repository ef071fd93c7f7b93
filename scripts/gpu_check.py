"""Tests and times Spillway on this machine's GPU, from a bundle that scripts/gpu-check built."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from gpu_checks.answers import check_answers, unit_tests
from gpu_checks.model import THREADS
from gpu_checks.speeds import QWEN, Speeds
from gpu_checks.steps import Bundle, Failed, Row, judge

MINUTES = 19  # all the steps' time limits together
PARTS = {
    "answers": "the tests",
    "vram": "Q4_K_M in VRAM, and the peer",
    "http": "the same through HTTP",
    "offload": "Q4_K_M with --vram 8G, and the peer",
    "nvfp4": "NVFP4 with --vram 8G",
    "tiers": "the same with --ram 8G",
    "bf16": "BF16 with part of the experts in VRAM",
    "large": "four layers each of two large models",
}


def describe_card(bundle: Bundle) -> str:
    bundle.allow(5)
    query = ["--query-gpu=name,compute_cap,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return bundle.run("card", "nvidia-smi", *query).strip()
    except (Failed, OSError) as error:
        return f"an unknown card ({error})"


def check(bundle: Bundle, card: str, args: argparse.Namespace) -> Iterator[Row]:
    bundle.allow(15)
    opens = partial(unit_tests, bundle, "open", "device_gpu_test", only="*AllocatesZeros*")
    yield (row := judge("the card opens", "no failure", opens))
    if row.verdict != "pass":
        return
    if "answers" in args.only:
        yield from check_answers(bundle)
    yield from Speeds(bundle, args.only, ", 9.0," in card, args.against).check()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="llama.cpp's llama-bench, built with CUDA")
    parser.add_argument("--scratch", type=Path, default="/var/tmp", help="a fast disk, 40 GB free")
    parser.add_argument(
        "--keep", action="store_true", help="leave the models in SCRATCH for the next --keep"
    )
    parser.add_argument("--logs", type=Path, help="a folder for each step's output")
    parser.add_argument("--minutes", type=float, default=MINUTES, help="scales every time limit")
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=parts
    )
    args = parser.parse_args()
    if not args.scratch.is_dir():
        parser.error(f"{args.scratch} is not a folder")
    if args.against:
        if not args.against.is_file():
            parser.error(f"{args.against} is not a file")
        args.against = args.against.absolute()
    return args


def open_scratch(parent: Path, keep: bool) -> AbstractContextManager[str]:
    if not keep:
        return tempfile.TemporaryDirectory(prefix="gpu-check-", dir=parent)
    (kept := parent / "gpu-check-kept").mkdir(exist_ok=True)
    return nullcontext(str(kept))


def main() -> int:
    args = parse_arguments()
    logs = args.logs or Path(tempfile.mkdtemp(prefix="gpu-check-logs-"))
    logs.mkdir(parents=True, exist_ok=True)
    failed = False
    with open_scratch(args.scratch.resolve(), args.keep) as scratch:
        folder = Path(__file__).resolve().parent
        bundle = Bundle(folder, Path(scratch), logs, args.minutes / MINUTES, args.keep)
        card = describe_card(bundle)
        routing = bundle.trace.name if bundle.trace else "no routing trace"
        print(f"{card}\n{QWEN} with random weights and tokens, on {THREADS} threads")
        print(f"BF16 and NVFP4 follow {routing}. Each step's output is in {logs}\n")
        print(Row("Check", "Target", "", "Seen"), flush=True)
        for row in check(bundle, card, args):
            print(row, flush=True)
            failed |= row.verdict == "FAIL"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
