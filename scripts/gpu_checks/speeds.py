"""The speed targets, which are for an H100 with 6 CPU threads."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .model import GENERATE, Model, synthetic
from .peer import Best, Peer
from .steps import Bundle, Failed, Report, Row, Skipped, Verdict, judge, verdict

QWEN = "qwen3.6-35b-a3b"
LAYERS = 40
LONG_PROMPT = 8192
SMALL_VRAM = "8G"
PHASES = ("decode", "prefill")

IN_VRAM_TPS = {"decode": 480, "prefill": 25_000}
KERNELS_PER_LAYER = 10
NVFP4_TPS = 260
OVER_COPYING = 1.4
OF_THE_LIMIT = 0.7
OVER_PEER_IN_VRAM = 1.3
OVER_PEER_OFFLOADING = 2
LOST_TO_HTTP = 0.05

BF16_CACHED_SHARE = 0.37
LARGE_CACHED_SHARE = 0.11

Run = Callable[[], Report]


def median(phase: str, report: Report) -> float:
    return float(report[f"{phase}_tps"]["median"])


def describe_speed(phase: str, report: Report) -> str:
    rate, limit = report[f"{phase}_tps"], report[f"{phase}_limit"]
    seen = f"{rate['median']:.1f} tok/s ({rate['min']:.1f}-{rate['max']:.1f})"
    return f"{seen}, {limit['share']:.1%} of {limit['tps']:.1f} ({limit['limited_by']})"


def excuse(result: Verdict, reason: str) -> Verdict:
    """A target does not apply where there is a `reason`."""
    return ("info", f"{result[1]}; {reason}") if reason else result


def compare(ours: float, theirs: float, least: float) -> Verdict:
    seen = f"{ours / theirs:.2f}x: {ours:.1f} against {theirs:.1f} tok/s"
    return verdict(ours >= least * theirs), seen


def beats_peer(phase: str, run: Run, peer: Callable[[str], Best], least: float) -> Verdict:
    ours, theirs = median(phase, run()), peer(phase)
    holds, seen = compare(ours, theirs.tps, least)
    return holds, f"{seen} with {theirs.settings}"


def stays_on_the_gpu(run: Run) -> Verdict:
    """The head and a token's other work outside the layers count against them."""
    gpu = run()["decode_gpu"]
    kernels, waits = gpu["kernels"] / LAYERS, gpu["host_waits"]
    holds = kernels <= KERNELS_PER_LAYER and round(waits, 1) <= 1
    return verdict(holds), f"{kernels:.2f} kernels a layer, {waits:.2f} host waits a token"


def serves_as_fast(model: Model, run: Run) -> Verdict:
    bench, answer = median("decode", run()), model.answer()
    if answer["tokens"] < GENERATE / 2:
        raise Failed(f"the answer ended after {answer['tokens']} tokens")
    holds, seen = compare(answer["tps"], bench, 1 - LOST_TO_HTTP)
    return holds, f"{seen}, {answer['accepted_drafts']} tokens from drafts"


@dataclass(frozen=True)
class Speeds:
    """Each method writes at most one model at a time, for those of its `parts` that are wanted."""

    bundle: Bundle
    parts: Collection[str]
    on_hopper: bool
    llama_bench: Path | None

    @property
    def routing(self) -> list[object]:
        return ["--routing", self.bundle.trace] if self.bundle.trace else []

    def if_traced(self, result: Verdict) -> Verdict:
        return excuse(result, "" if self.bundle.trace else "no trace")

    def reaches(self, phase: str, run: Run, tps: float) -> Verdict:
        result = verdict(median(phase, run()) >= tps), describe_speed(phase, run())
        return excuse(result, "" if self.on_hopper else "the target is for Hopper")

    def near_limit(self, check: str, run: Run) -> Row:
        def step() -> Verdict:
            holds = run()["decode_limit"]["share"] >= OF_THE_LIMIT
            return self.if_traced((verdict(holds), describe_speed("decode", run())))

        return judge(check, f"{OF_THE_LIMIT:.0%} of the limit", step)

    def check(self) -> Iterator[Row]:
        """The peer cannot follow a trace, so the GGUF keeps its own routing."""
        with synthetic(self.bundle, "q4_k_m.gguf", QWEN, "--encoding", "q4_k_m") as model:
            peer = Peer(self.llama_bench, model, LAYERS, LONG_PROMPT)
            yield from self.in_vram(model, peer)
            if "offload" in self.parts:
                yield from self.offloading(model, peer)
        with synthetic(self.bundle, "nvfp4", QWEN, "--encoding", "nvfp4") as model:
            flags = ["--vram", SMALL_VRAM, *self.routing]
            if "nvfp4" in self.parts:
                yield from self.nvfp4(model, flags)
            if "tiers" in self.parts:
                run = partial(model.speed, "tiers", *flags, "--ram", "8G", prompt=0)
                yield self.near_limit("NVFP4 decode, three tiers", run)
        if "bf16" in self.parts:
            yield self.bf16()
        if "large" in self.parts:
            yield from self.large("DeepSeek", "deepseek-v4-flash", "--skip", 2)
            yield from self.large("GLM", "glm-5.2", "--skip", 6, "--encoding", "nvfp4")

    def in_vram(self, model: Model, peer: Peer) -> Iterator[Row]:
        def run() -> Report:
            report = model.speed("vram", prompt=LONG_PROMPT if "vram" in self.parts else 0)
            experts = report["decode_experts"]
            if experts["copied"] + experts["computed_on_cpu"] > experts["vram_hits"] / 100:
                raise Skipped(f"the experts missed VRAM, at {describe_speed('decode', report)}")
            return report

        if "vram" in self.parts:
            for phase, tps in IN_VRAM_TPS.items():
                step = partial(self.reaches, phase, run, tps)
                yield judge(f"Q4_K_M in VRAM, {phase}", f"{tps:,} tok/s", step)
            target = f"{KERNELS_PER_LAYER} a layer, 1 wait"
            yield judge("Q4_K_M in VRAM, kernels", target, partial(stays_on_the_gpu, run))
        if "http" in self.parts:
            target = f"{1 - LOST_TO_HTTP}x bench speed"
            yield judge("Q4_K_M through HTTP", target, partial(serves_as_fast, model, run))
        if "vram" in self.parts:
            for phase in PHASES:
                step = partial(beats_peer, phase, run, peer.in_vram, OVER_PEER_IN_VRAM)
                yield judge(f"llama.cpp in VRAM, {phase}", f"{OVER_PEER_IN_VRAM}x", step)

    def offloading(self, model: Model, peer: Peer) -> Iterator[Row]:
        run = partial(model.speed, "offload", "--vram", SMALL_VRAM, prompt=LONG_PROMPT)

        def alone(phase: str) -> Verdict:
            return "info", describe_speed(phase, run())

        def paired(phase: str) -> Verdict:
            theirs = partial(peer.offloading, vram=SMALL_VRAM)
            result = beats_peer(phase, run, theirs, OVER_PEER_OFFLOADING)
            at_its_best = phase == "prefill" or peer.has_expert_cache()
            return excuse(result, "" if at_its_best else "this llama-bench has no --moe-cache-mib")

        for phase in PHASES:
            yield judge(f"Q4_K_M offloading, {phase}", "", partial(alone, phase))
        for phase in reversed(PHASES):  # prefill needs only the first of the peer's runs
            target = f"{OVER_PEER_OFFLOADING}x"
            yield judge(f"llama.cpp offloading, {phase}", target, partial(paired, phase))

    def nvfp4(self, model: Model, flags: list[object]) -> Iterator[Row]:
        auto = partial(model.speed, "auto", *flags, prompt=512)
        copy = partial(model.speed, "copy", *flags, "--experts", "copy", prompt=512, generate=0)

        def decode() -> Verdict:
            return self.if_traced(self.reaches("decode", auto, NVFP4_TPS))

        def prefill() -> Verdict:
            rates = median("prefill", auto()), median("prefill", copy())
            return self.if_traced(compare(*rates, OVER_COPYING))

        yield judge("NVFP4 offloading, decode", f"{NVFP4_TPS} tok/s", decode)
        yield judge("NVFP4 offloading, prompt of 512", f"{OVER_COPYING}x --experts copy", prefill)

    def bf16(self) -> Row:
        with synthetic(self.bundle, "bf16", QWEN, "--encoding", "bf16", "--layers", 20) as model:

            def run() -> Report:
                vram = model.vram_to_cache(BF16_CACHED_SHARE)
                return model.speed("auto", "--vram", vram, *self.routing, prompt=0)

            return self.near_limit(f"BF16 decode, {BF16_CACHED_SHARE:.0%} cached", run)

    def large(self, label: str, name: str, *flags: object) -> Iterator[Row]:
        """Four layers at their real widths, on random tokens, since no trace fits both models."""
        with synthetic(self.bundle, label, name, "--layers", 4, *flags) as model:

            def speed(phase: str) -> Verdict:
                sizes = ["--prefill-chunk", LONG_PROMPT, "--context", 2 * LONG_PROMPT]
                sizes += ["--vram", model.vram_to_cache(LARGE_CACHED_SHARE, *sizes)]
                report = model.speed("auto", *sizes, "--depth", LONG_PROMPT, prompt=LONG_PROMPT)
                return "info", describe_speed(phase, report)

            for phase in PHASES:
                check = f"{label}, {LARGE_CACHED_SHARE:.0%} cached, {phase}"
                yield judge(check, "", partial(speed, phase))
