"""`bench quality` and the completions route against lm-evaluation-harness, on real weights.

It runs only where the harness is installed. SPILLWAY_PROBLEMS sets how many of each are asked.
"""

import csv
import json
import os

import pytest

from support.servers import RealServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEMS = int(os.environ.get("SPILLWAY_PROBLEMS", "10"))
SHOTS = {"mmlu": 5, "hellaswag": 0, "arc": 0, "gsm8k": 5}
FILES = {
    "mmlu": "mmlu",
    "hellaswag": "hellaswag_val.jsonl",
    "arc": "ARC-Challenge-Dev.jsonl",
    "gsm8k": "gsm8k_test.jsonl",
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_mmlu(folder, subject, part):
    with (folder / part / f"{subject}_{part}.csv").open(newline="") as rows:
        return [
            {"question": question, "choices": choices, "answer": "ABCD".index(letter)}
            for question, *choices, letter in csv.reader(rows)
        ]


def read_splits(evals, path, name):
    """The published files, as the hub's copies lay them out."""
    if "mmlu" in path:
        return {part: read_mmlu(evals / "mmlu", name, part) for part in ("dev", "test")}
    if "gsm8k" in path:
        problems = read_lines(evals / FILES["gsm8k"])
        return {"train": problems[:5], "test": problems[5:]}
    if "hellaswag" in path:
        return dict.fromkeys(("train", "validation"), read_lines(evals / FILES["hellaswag"]))
    problems = [
        {
            "question": line["question"]["stem"],
            "choices": {k: [c[k] for c in line["question"]["choices"]] for k in ("text", "label")},
            "answerKey": line["answerKey"],
        }
        for line in read_lines(evals / FILES["arc"])
    ]
    return dict.fromkeys(("train", "validation", "test"), problems)


@pytest.fixture
def harness(shared_dir, monkeypatch):
    """Runs its own definition of a benchmark. Returns its samples, one for each filter."""
    lm_eval = pytest.importorskip("lm_eval")
    import datasets
    from lm_eval.api.samplers import ContextSampler, FirstNSampler

    def load_dataset(path, name=None, **_):
        splits = read_splits(shared_dir / "evals", path, name)
        return datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in splits.items()})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr(ContextSampler, "sample", FirstNSampler.sample)

    def run(benchmark, limit, backend, **arguments):
        subjects = sorted((shared_dir / "evals" / "mmlu" / "test").iterdir())
        tasks = {
            "mmlu": ["mmlu_" + path.name.removesuffix("_test.csv") for path in subjects],
            "arc": ["arc_challenge"],
        }.get(benchmark, [benchmark])
        results = lm_eval.simple_evaluate(
            backend,
            arguments,
            tasks,
            SHOTS[benchmark],
            limit=limit,
            device="cpu",
            bootstrap_iters=0,
        )
        return [sample for task in tasks for sample in results["samples"][task]]

    return run


def expect_same(items, samples, tolerance):
    assert len(samples) in (len(items), 2 * len(items))
    for item, sample in zip(items * (len(samples) // len(items)), samples, strict=True):
        if "text" in item:
            assert item["text"] == sample["resps"][0][0]
            assert item[sample["filter"]] == sample["exact_match"]
            continue
        theirs = [score for score, _ in sample["filtered_resps"]]
        assert item["log_likelihoods"] == pytest.approx(theirs, abs=tolerance)
        assert all(item[metric] == sample[metric] for metric in sample["metrics"])


def ours(spillway, model, shared_dir, benchmark, limit):
    flags = {benchmark: shared_dir / "evals" / FILES[benchmark], "limit": limit}
    report = spillway.json("bench", "quality", model, reference=True, **flags)
    print(benchmark, report["benchmarks"][benchmark]["scores"])
    return report["benchmarks"][benchmark]["items"]


@pytest.mark.parametrize("benchmark", FILES)
def test_against_transformers(spillway, harness, hub_model, shared_dir, benchmark):
    model = hub_model(MODEL)
    limit = max(PROBLEMS // 10, 1) if benchmark in ("mmlu", "gsm8k") else PROBLEMS
    samples = harness(benchmark, limit, "hf", pretrained=str(model), dtype="float32")
    expect_same(ours(spillway, model, shared_dir, benchmark, limit), samples, 0.005)


@pytest.mark.parametrize("benchmark", ["arc", "gsm8k"])
def test_through_the_server(
    build_dir, spillway, harness, hub_model, shared_dir, tmp_path, benchmark
):
    model, limit = hub_model(MODEL), 3 if benchmark == "gsm8k" else 20
    with RealServer(build_dir / "spillway", model, tmp_path, "--reference") as server:
        url = server.url + "/v1/completions"
        samples = harness(
            benchmark, limit, "local-completions", base_url=url, tokenizer=str(model), model="any"
        )
    expect_same(ours(spillway, model, shared_dir, benchmark, limit), samples, 0.001)
