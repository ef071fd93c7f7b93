"""Checks that the GPU computes the right answers."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from importlib.util import find_spec

from .steps import Bundle, Failed, Row, Skipped, Verdict, judge, last_line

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


def check_answers(bundle: Bundle) -> Iterator[Row]:
    steps: dict[str, Callable[[], Verdict]] = {
        "conformance": partial(unit_tests, bundle, "device", "device_gpu_test"),
        "logits against the CPU": partial(unit_tests, bundle, "engine", "engine_gpu_test"),
        "logits against transformers": partial(model_tests, bundle),
        "memcheck": partial(sanitize, bundle, "memcheck"),
        "racecheck": partial(sanitize, bundle, "racecheck"),
    }
    bundle.allow(130)
    with ThreadPoolExecutor(len(steps)) as pool:
        rows = [pool.submit(judge, name, "no failure", step) for name, step in steps.items()]
        yield from (row.result() for row in as_completed(rows))
