"""Times llama.cpp's llama-bench, at the few settings among which its best one lies."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from .model import THREADS, Model
from .steps import Failed, Report, Skipped

GENERATE = 128
# The shares of the misses that llama.cpp's own tuning script starts from.
CPU_SHARES = "0,0.5,0.95"
SETTINGS = {
    "n_ubatch": "-ub",
    "n_cpu_moe": "--n-cpu-moe",
    "moe_cache_mib": "--moe-cache-mib",
    "moe_cache_cpu_share": "--moe-cache-cpu-share",
}


@dataclass(frozen=True)
class Best:
    tps: float
    settings: str


def best(phase: str, results: list[Report]) -> Best:
    tokens = "n_gen" if phase == "decode" else "n_prompt"
    result = max((it for it in results if it[tokens] > 0), key=lambda it: float(it["avg_ts"]))
    settings = (f"{flag} {result[key]}" for key, flag in SETTINGS.items() if result.get(key))
    return Best(result["avg_ts"], " ".join(settings))


class Peer:
    """A run loads the model once, so it lists only settings that need no new load."""

    def __init__(self, program: Path | None, model: Model, layers: int, prompt: int) -> None:
        self.program, self.model, self.layers, self.prompt = program, model, layers, prompt

    def ask(self, flag: str) -> str:
        if not self.program:
            raise Skipped("no llama-bench was given with --against")
        run = self.model.bundle.run
        report = self.model.once(f"peer{flag}", 5, lambda log: {"": run(log, self.program, flag)})
        return str(report[""])

    def has_expert_cache(self) -> bool:
        """llama.cpp's server has one, but not every llama-bench can turn it on."""
        return "--moe-cache-mib" in self.ask("--help")

    def time(self, name: str, *flags: object, prompt: int) -> list[Report]:
        if "CUDA" not in self.ask("--list-devices"):
            raise Failed(f"{self.program} finds no CUDA device")
        sizes = ["-p", prompt, "-n", GENERATE, "-r", 2, "-t", THREADS]
        command = [self.program, "-m", self.model.path, "-o", "json", "-ngl", 999, "-fa", 1]

        def step(log: str) -> Report:
            return {"results": json.loads(self.model.bundle.run(log, *command, *sizes, *flags))}

        return list(self.model.once(f"peer-{name}", 60, step)["results"])

    def in_vram(self, phase: str) -> Best:
        batches = ["-b", self.prompt, "-ub", f"2048,{self.prompt}"]
        return best(phase, self.time("vram", *batches, prompt=self.prompt))

    def offloading(self, phase: str, vram: str) -> Best:
        """Its experts get the VRAM that Spillway's do. Its buffers come on top, however large."""
        plan = self.model.plan(vram)["vram"]
        pinned = ["-lm", "none"]  # mapped experts are not pinned, and so are copied more slowly
        on_cpu = self.layers - math.ceil(self.layers * plan["cached_share"])
        # Each micro-batch copies the experts again, so the prompt is a single one.
        layers = ["--n-cpu-moe", on_cpu, "-b", self.prompt, "-ub", self.prompt]
        results = self.time("layers", *pinned, *layers, prompt=self.prompt)
        if phase == "decode" and self.has_expert_cache():
            cache = ["--n-cpu-moe", self.layers, "--moe-cache-cpu-share", CPU_SHARES]
            cache += ["--moe-cache-mib", plan["expert_cache_bytes"] >> 20]
            results += self.time("cache", *pinned, *cache, prompt=0)
        return best(phase, results)
