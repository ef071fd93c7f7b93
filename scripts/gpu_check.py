"""Tests and times Spillway on this machine's GPU, from a bundle that scripts/gpu-check built."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

QWEN = "qwen3.6-35b-a3b"
MINUTES = 13  # all the steps' time limits together
CACHED_SHARE = 0.37
LARGE_CACHED_SHARE = 0.11
UNDER_SANITIZER = ":".join(
    f"Gpu/Conformance.{test}/Cuda"
    for test in (
        "LinearTakesManyProjectionsOfMixedFormats",
        "ExpertsEqualTheirThreeProjections",
        "AttentionAcrossPagesInAnyPieces",
        "AttendsToListedEntriesAndAWindow",
        "SelectsTheHighestScoresAndBreaksTiesEarly",
        "DeltaRuleInBothHeadOrders",
        "RoutesToTheLikeliestAndBreaksTiesLow",
        "RmsNorm",
    )
)

Report = dict[str, Any]
Verdict = tuple[str, str]  # pass, FAIL, skip or info; and what was seen


class Failed(Exception):
    """A step gave no result."""


class Skipped(Exception):
    """This machine lacks what a step needs."""


@dataclass(frozen=True)
class Row:
    check: str
    target: str
    verdict: str
    seen: str


def judge(check: str, target: str, step: Callable[[], Verdict]) -> Row:
    try:
        return Row(check, target, *step())
    except Skipped as reason:
        return Row(check, target, "skip", str(reason))
    except (Failed, OSError) as error:
        return Row(check, target, "FAIL", str(error))
    except (KeyError, TypeError, ValueError) as error:
        return Row(check, target, "FAIL", f"unexpected output ({error!r})")


def verdict(holds: bool) -> str:
    return "pass" if holds else "FAIL"


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


class Bundle:
    """Runs steps. Each is allowed its own time, and what the steps before it left unused."""

    def __init__(self, folder: Path, scratch: Path, logs: Path, pace: float) -> None:
        self.folder, self.scratch, self.logs, self.pace = folder, scratch, logs, pace
        self.trace = next(folder.glob("*.trace*"), None)
        self.deadline = time.monotonic()

    def allow(self, seconds: float) -> None:
        self.deadline = max(self.deadline, time.monotonic()) + seconds * self.pace

    def run(self, name: str, *command: object, cache: str = "", **variables: str) -> str:
        """Gives the output. Only steps that name the same `cache` share measured rates."""
        words = [str(word) for word in command]
        variables["XDG_CACHE_HOME"] = str(self.scratch / f"cache-{cache or name}")
        print(f"running {name}", file=sys.stderr, flush=True)
        out, err = self.logs / f"{name}.out", self.logs / f"{name}.err"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            status = process.wait(self.deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise Failed(f"{name} ran out of time") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
        output = out.read_text(errors="replace")
        if status != 0:
            cause = last_line(err.read_text(errors="replace")) or last_line(output)
            raise Failed(f"{name} ended with status {status}: {cause}")
        return output

    def spillway(self, name: str, *arguments: object) -> Report:
        output = self.run(name, self.folder / "spillway", *arguments, "--json", cache="rates")
        report: Report = json.loads(output)
        return report


def unit_tests(bundle: Bundle, name: str, program: str, *prefix: str, only: str = "*") -> Verdict:
    if not (bundle.folder / program).exists():
        raise Skipped(f"the bundle has no {program}")
    output = bundle.run(name, *prefix, bundle.folder / program, f"--gtest_filter={only}")
    passed = output.count("[       OK ]")
    if passed == 0:
        raise Failed("no test ran")
    return "pass", f"{passed} tests"


def sanitize(bundle: Bundle, tool: str) -> Verdict:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=path)
    if not sanitizer:
        raise Skipped("compute-sanitizer is not installed")
    prefix = [sanitizer, "--tool", tool, "--error-exitcode", "1"]
    try:
        return unit_tests(bundle, tool, "device_gpu_test", *prefix, only=UNDER_SANITIZER)
    except Failed:
        if "Device not supported" in (bundle.logs / f"{tool}.out").read_text(errors="replace"):
            raise Skipped("compute-sanitizer does not support this machine") from None
        raise


def model_tests(bundle: Bundle) -> Verdict:
    if missing := [name for name in ("pytest", "torch", "transformers") if not find_spec(name)]:
        raise Skipped(f"Python lacks {', '.join(missing)}")
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/models"]
    command += ["--basetemp", str(bundle.scratch / "pytest")]
    if find_spec("xdist"):
        command += ["-n", "4"]
    variables = {
        "SPILLWAY_BUILD": str(bundle.folder),
        "SPILLWAY_DEVICE": "cuda",
        "OMP_NUM_THREADS": "2",
    }
    return "pass", last_line(bundle.run("pytest", *command, **variables))


def check_answers(bundle: Bundle) -> list[Row]:
    steps: dict[str, Callable[[], Verdict]] = {
        "conformance": partial(unit_tests, bundle, "device", "device_gpu_test"),
        "logits against the CPU": partial(unit_tests, bundle, "engine", "engine_gpu_test"),
        "logits against transformers": partial(model_tests, bundle),
        "memcheck": partial(sanitize, bundle, "memcheck"),
        "racecheck": partial(sanitize, bundle, "racecheck"),
    }
    bundle.allow(130)
    with ThreadPoolExecutor(len(steps)) as pool:
        return list(pool.map(lambda name: judge(name, "no failure", steps[name]), steps))


def describe_speed(phase: str, report: Report) -> str:
    rate, limit = report[f"{phase}_tps"], report[f"{phase}_limit"]
    seen = f"{rate['median']:.1f} tok/s ({rate['min']:.1f}-{rate['max']:.1f})"
    return f"{seen}, {limit['share']:.1%} of {limit['tps']:.1f} ({limit['limited_by']})"


class Bench:
    """One synthetic model. A run serves several rows, and so does its failure."""

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.bundle, self.label = bundle, label
        self.path = bundle.scratch / label
        self.trace = bundle.trace
        self.reports: dict[str, Report | Failed] = {}

    def once(self, name: str, seconds: float, *arguments: object) -> Report:
        if isinstance(unwritten := self.reports.get("synth"), Failed):
            raise unwritten
        if name not in self.reports:
            self.bundle.allow(seconds)
            try:
                self.reports[name] = self.bundle.spillway(f"{self.label}-{name}", *arguments)
            except Failed as error:
                self.reports[name] = error
        if isinstance(report := self.reports[name], Failed):
            raise report
        return report

    def rates(self) -> Verdict:
        report = self.once("machine", 20, "bench", "machine", self.path, "--threads", 6)
        print(f"{self.label} rates: {json.dumps(report)}")
        return "info", "printed above"

    def speed(self, name: str, *flags: object, prompt: int = 0) -> Report:
        routing = ["--routing", self.trace] if self.trace else []
        sizes = ["--prompt", prompt, "--generate", 256, "--runs", 3, "--threads", 6]
        command = ["bench", "speed", self.path, "--device", "cuda", *routing, *sizes, *flags]
        return self.once(name, 55 if prompt else 40, *command)

    def vram_to_cache(self, share: float, *flags: object) -> int:
        """Scales up from a budget that is too small to hold every expert."""
        command = ["plan", self.path, *flags, "--vram"]
        plan = self.once("plan-8G", 10, *command, "8G")
        rest = plan["vram"]["budget"] - plan["vram"]["expert_cache_bytes"]
        budget = int(rest + share * plan["experts"]["bytes"])
        cached = self.once("plan", 5, *command, budget)["vram"]["cached_share"]
        if abs(cached - share) > 0.02:
            raise Failed(f"--vram {budget} caches {cached:.0%} of the experts, not {share:.0%}")
        return budget

    def judge_decode(self, holds: bool, seen: str) -> Verdict:
        return (verdict(holds), seen) if self.trace else ("info", f"{seen}; no trace")

    def near_limit(self, phase: str, report: Report, least: float) -> Verdict:
        holds, seen = report[f"{phase}_limit"]["share"] >= least, describe_speed(phase, report)
        return self.judge_decode(holds, seen) if phase == "decode" else (verdict(holds), seen)

    def against_fixed_splits(self, auto: Report, vram: object) -> Verdict:
        """The best split can be a fixed one, so a tie within that one's own spread passes."""
        rates = {"auto": auto["decode_tps"]}
        for mode in ("copy", "cpu"):
            rates[mode] = self.speed(mode, "--vram", vram, "--experts", mode)["decode_tps"]
        seen = ", ".join(f"{mode} {rate['median']:.1f}" for mode, rate in rates.items())
        holds = all(rates["auto"]["median"] >= rate["min"] for rate in rates.values())
        return self.judge_decode(holds, f"{seen} tok/s")


@contextmanager
def synthetic(bundle: Bundle, label: str, model: str, *flags: object) -> Iterator[Bench]:
    """One at a time, because two would fill a small disk."""
    bench = Bench(bundle, label)
    with suppress(Failed):  # every row that needs the model says so
        bench.once("synth", 35, "bench", "synth", model, bench.path, *flags)
    yield bench
    shutil.rmtree(bench.path, ignore_errors=True)


def check_bf16(bundle: Bundle) -> Iterator[Row]:
    with synthetic(bundle, "bf16", QWEN, "--encoding", "bf16", "--layers", 20) as bench:
        vram = partial(bench.vram_to_cache, CACHED_SHARE)

        def auto() -> Report:
            return bench.speed("auto", "--vram", vram(), prompt=8192)

        yield judge("BF16 rates", "", bench.rates)
        yield judge(
            "BF16 prefill of 8,192",
            "1.1x the limit's time",
            lambda: bench.near_limit("prefill", auto(), 1 / 1.1),
        )
        yield judge(
            "BF16 decode, 37% cached",
            "75% of the limit",
            lambda: bench.near_limit("decode", auto(), 0.75),
        )
        yield judge(
            "BF16 split", "auto is no slower", lambda: bench.against_fixed_splits(auto(), vram())
        )


def check_nvfp4(bundle: Bundle, on_hopper: bool) -> Iterator[Row]:
    with synthetic(bundle, "nvfp4", QWEN, "--encoding", "nvfp4") as bench:
        auto = partial(bench.speed, "auto", "--vram", "8G")
        three_tiers = partial(bench.speed, "three-tiers", "--vram", "8G", "--ram", "8G")

        def decode() -> Verdict:
            rate = auto()["decode_tps"]["median"]
            seen = f"{rate:.1f} tok/s"
            return bench.judge_decode(rate >= 120, seen) if on_hopper else ("info", seen)

        yield judge("NVFP4 decode, --vram 8G", "120 tok/s on Hopper", decode)
        yield judge(
            "NVFP4 decode, and --ram 8G",
            "75% of the limit",
            lambda: bench.near_limit("decode", three_tiers(), 0.75),
        )
        yield judge(
            "NVFP4 split", "auto is no slower", lambda: bench.against_fixed_splits(auto(), "8G")
        )


def time_large(bundle: Bundle, label: str, model: str, *flags: object) -> Iterator[Row]:
    """Four layers at their real widths, on random tokens, since no trace fits both models."""
    with synthetic(bundle, label, model, "--layers", 4, *flags) as bench:
        bench.trace = None

        def speed(phase: str) -> Verdict:
            sizes = ["--prefill-chunk", 8192, "--context", 16384]
            vram = bench.vram_to_cache(LARGE_CACHED_SHARE, *sizes)
            report = bench.speed("auto", *sizes, "--vram", vram, "--depth", 8192, prompt=8192)
            return "info", describe_speed(phase, report)

        yield judge(f"{label} prefill of 8,192", "", partial(speed, "prefill"))
        yield judge(f"{label} decode, 11% cached", "", partial(speed, "decode"))


def describe_card(bundle: Bundle) -> str:
    bundle.allow(5)
    query = ["--query-gpu=name,compute_cap,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return bundle.run("card", "nvidia-smi", *query).strip()
    except (Failed, OSError) as error:
        return f"an unknown card ({error})"


def print_table(rows: list[Row]) -> None:
    for row in [Row("Check", "Target", "", "Seen"), *rows]:
        print(f"{row.verdict:<6}{row.check:<29}{row.target:<23}{row.seen}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, default="/var/tmp", help="a fast disk, 40 GB free")
    parser.add_argument("--logs", type=Path, help="a folder for each step's output")
    parser.add_argument("--minutes", type=float, default=MINUTES, help="scales every time limit")
    parser.add_argument(
        "--only", choices=["answers", "bf16", "nvfp4", "large"], help="run one part"
    )
    args = parser.parse_args()
    if not args.scratch.is_dir():
        parser.error(f"{args.scratch} is not a folder")

    logs = args.logs or Path(tempfile.mkdtemp(prefix="gpu-check-logs-"))
    logs.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="gpu-check-", dir=args.scratch.resolve()) as scratch:
        bundle = Bundle(
            Path(__file__).resolve().parent, Path(scratch), logs, args.minutes / MINUTES
        )
        card = describe_card(bundle)
        bundle.allow(15)
        opens = partial(unit_tests, bundle, "open", "device_gpu_test", only="*AllocatesZeros*")
        rows.append(judge("the card opens", "no failure", opens))
        if rows[0].verdict == "pass":
            if args.only in (None, "answers"):
                rows += check_answers(bundle)
            if args.only in (None, "bf16"):
                rows += check_bf16(bundle)
            if args.only in (None, "nvfp4"):
                rows += check_nvfp4(bundle, on_hopper=", 9.0," in card)
            if args.only in (None, "large"):
                rows += time_large(bundle, "DeepSeek", "deepseek-v4-flash", "--skip", 2)
                rows += time_large(bundle, "GLM", "glm-5.2", "--skip", 6, "--encoding", "nvfp4")

    routing = f"routing replayed from {bundle.trace.name}" if bundle.trace else "no routing trace"
    print(f"\n{card}\nrandom weights and 6 threads; BF16 and NVFP4 are {QWEN}, {routing}\n")
    print_table(rows)
    print(f"\nEach step's output is in {logs}")
    return 1 if any(row.verdict == "FAIL" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
