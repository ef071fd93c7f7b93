"""Spreads `spillway batch` over a Ray cluster, and merges the shards' results.

    ray start ... --resources '{"spillway": 1}'      # on each machine that has the model
    python ray_batch.py 16 out.jsonl spillway batch MODEL in.csv --labels yes,no

The input and the output's folder must have the same path on every machine. A shard whose machine is
lost goes on from its last result on another, and so does the whole job if it is started again.
"""

import argparse
import subprocess
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

import ray


def run_shard(command: list[str], shard: int, shards: int, out: Path) -> Path:
    part = out.with_name(f"{out.name}.{shard}-of-{shards}")
    subprocess.run([*command, "--shard", f"{shard}/{shards}", str(part)], check=True)
    return part


def merge(parts: list[Path], out: Path) -> None:
    """Shards take the items in turn, so taking their lines in turn restores the order."""
    with ExitStack() as files, out.open("wb") as merged:
        readers = [files.enter_context(part.open("rb")) for part in parts]
        for lines in zip_longest(*readers, fillvalue=b""):
            merged.writelines(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shards", type=int, help="a few for each machine")
    parser.add_argument("out", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="spillway batch, without OUT")
    args = parser.parse_args()

    ray.init(address="auto")
    # One shard at a time on a machine, since Spillway takes all of it.
    task = ray.remote(resources={"spillway": 1}, num_cpus=0, max_retries=3)(run_shard)
    out = args.out.resolve()
    shards = range(1, args.shards + 1)
    merge(ray.get([task.remote(args.command, shard, args.shards, out) for shard in shards]), out)


if __name__ == "__main__":
    main()
