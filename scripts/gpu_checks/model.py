"""A synthetic model, and what Spillway measures on it."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from .steps import Bundle, Failed, Report

THREADS = 6
GENERATE = 256


class Model:
    """It is written when it is first used. A run serves several rows, and so does its failure."""

    def __init__(self, bundle: Bundle, file: str, name: str, *flags: object) -> None:
        self.bundle, self.path = bundle, bundle.scratch / file
        self.synth = ["bench", "synth", name, self.path, *flags]
        self.reports: dict[str, Report | Failed] = {}

    def once(self, name: str, seconds: float, step: Callable[[str], Report]) -> Report:
        """`step` is given the name for its logs."""
        if name not in self.reports:
            if name != "synth" and not self.path.exists():
                self.spillway("synth", 35, *self.synth)
            self.bundle.allow(seconds)
            try:
                self.reports[name] = step(f"{self.path.stem}-{name}")
            except Failed as error:
                self.reports[name] = error
        if isinstance(report := self.reports[name], Failed):
            raise report
        return report

    def spillway(self, name: str, seconds: float, *arguments: object) -> Report:
        return self.once(name, seconds, lambda log: self.bundle.spillway(log, *arguments))

    def speed(self, name: str, *flags: object, prompt: int, generate: int = GENERATE) -> Report:
        sizes = ["--prompt", prompt, "--generate", generate, "--runs", 3, "--threads", THREADS]
        command = ["bench", "speed", self.path, "--device", "cuda", *sizes, *flags]
        return self.spillway(name, 55, *command)

    def plan(self, vram: object, *flags: object) -> Report:
        command = ["plan", self.path, "--device", "cuda", "--threads", THREADS, *flags]
        return self.spillway(f"plan-{vram}", 10, *command, "--vram", vram)

    def vram_to_cache(self, share: float, *flags: object) -> int:
        """Scales up from a budget that is too small to hold every expert."""
        plan = self.plan("8G", *flags)
        rest = plan["vram"]["budget"] - plan["vram"]["expert_cache_bytes"]
        budget = int(rest + share * plan["experts"]["bytes"])
        cached = self.plan(budget, *flags)["vram"]["cached_share"]
        if abs(cached - share) > 0.02:
            raise Failed(f"--vram {budget} caches {cached:.0%} of the experts, not {share:.0%}")
        return budget

    def answer(self) -> Report:
        """Times one answer of `serve`."""
        folder = self.bundle.folder
        command = [sys.executable, "-B", folder / "answer_speed.py", folder / "spillway", self.path]
        command += ["--tokens", GENERATE, "--device", "cuda", "--threads", THREADS]
        run = partial(self.bundle.run, cache="rates")
        return self.once("http", 45, lambda log: json.loads(run(log, *command)))


@contextmanager
def synthetic(bundle: Bundle, file: str, name: str, *flags: object) -> Iterator[Model]:
    """One at a time, because two would fill a small disk."""
    model = Model(bundle, file, name, *flags)
    yield model
    if not bundle.keeps_models:
        with suppress(FileNotFoundError):
            shutil.rmtree(model.path) if model.path.is_dir() else model.path.unlink()
