"""Labels 64 documents of 256 tokens in a small budget, in RAM, and with a pass for each."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

DOCS = Path(__file__).resolve().parent.parent / "docs"
COUNT, LENGTH = 64, 256
TASK = ["--labels", "Yes,No", "--prompt", "Is this about speed? Answer Yes or No.\n\n{text}"]


def write_documents(model: Path, path: Path) -> None:
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    ids = tokenizer.encode("".join(page.read_text() for page in sorted(DOCS.glob("*.md")))).ids
    texts = (tokenizer.decode(ids[i * LENGTH : (i + 1) * LENGTH]) for i in range(COUNT))
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("model", type=Path, help="a folder")
    parser.add_argument("ram", help="the small budget")
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder) / "in.jsonl", Path(folder) / "out.jsonl"
        write_documents(args.model, source)
        outputs = set()

        def run(name: str, *flags: str) -> Any:
            command = [args.program, "batch", args.model, source, out, "--json", *TASK, *flags]
            report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            outputs.add(out.read_text())
            out.unlink()
            print(
                f"{name}: {report['tokens'] / report['seconds']:.1f} tok/s, {report['passes']} "
                f"passes, {report['experts']['bytes_read'] / 1e9:.1f} GB read",
                flush=True,
            )
            return report

        ratios = []
        for _ in range(args.pairs):
            spilling, in_ram = run("together", "--ram", args.ram), run("in RAM")
            ratios.append(in_ram["seconds"] / spilling["seconds"])
        chunk = str(-(-spilling["tokens"] // COUNT))
        alone = run("one at a time", "--ram", args.ram, "--prefill-chunk", chunk)

    fewer = alone["experts"]["bytes_read"] / spilling["experts"]["bytes_read"]
    print(f"{fewer:.1f}x fewer bytes; the same output: {len(outputs) == 1}")
    print(
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f}) of the rate in RAM"
    )


if __name__ == "__main__":
    main()
