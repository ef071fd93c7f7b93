"""`bench quality` on problems made up here, in the benchmarks' formats, and synthetic weights."""

import json

import pytest
import torch
from tokenizers import Tokenizer

from support import configs
from support.batches import write_lines
from support.reference import Reference
from support.safetensors_folder import write_folder
from support.weights import random_weights

ARC = [
    {
        "question": {
            "stem": f"What is {n} less one?",
            "choices": [{"text": "x" * size, "label": str(size)} for size in (1, 2, 9)],
        },
        "answerKey": "129"[n % 3],
    }
    for n in range(6)
]
HELLASWAG = {
    "activity_label": "Tea",
    "ctx_a": "[header] How to brew [title] Boil water. [step] Wait.",
    "ctx_b": "the POT",
    "endings": ["sings. [substeps] Pour it. ", "flies"],
    "label": 0,
}
GSM8K = [{"question": f"{n} and {n}?", "answer": f"Add.\n#### {2 * n}"} for n in (1, 2, 3)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = configs.qwen3_5_moe()
    return write_folder(tmp_path_factory.mktemp("quality") / "m", config, random_weights(config))


@pytest.fixture
def files(tmp_path):
    for part, rows in {"dev": "One?,a,b,c,d,B\r\n", "test": '" Two,\nor so? ",e,f,g,h,D'}.items():
        (tmp_path / part).mkdir()
        (tmp_path / part / f"tea_lore_{part}.csv").write_bytes(rows.encode())
    return {
        "mmlu": tmp_path,
        "hellaswag": write_lines(tmp_path / "hellaswag.jsonl", [HELLASWAG]),
        "arc": write_lines(tmp_path / "arc.jsonl", ARC),
        "gsm8k": write_lines(tmp_path / "gsm8k.jsonl", GSM8K),
    }


def test_scores_are_transformers_on_the_usual_prompts(spillway, model, files):
    report = spillway.json("bench", "quality", model, shots=1, reference=True, **files)[
        "benchmarks"
    ]
    reference, tokenizer = Reference(model), Tokenizer.from_file(str(model / "tokenizer.json"))

    def expect(item, prompt, choices):
        start, scores = len(tokenizer.encode(prompt).ids), []
        for choice in choices:
            tokens = tokenizer.encode(f"{prompt} {choice}").ids
            rows = torch.from_numpy(reference.logits(tokens)).log_softmax(1)[start - 1 : -1]
            scores.append(rows[range(len(rows)), tokens[start:]].sum().item())
        assert item["log_likelihoods"] == pytest.approx(scores, abs=0.01)
        return torch.tensor(scores)

    (item,) = report["mmlu"]["items"]
    assert item["id"] == "tea_lore/1"
    expect(
        item,
        "The following are multiple choice questions (with answers) about tea lore.\n\n"
        "One?\nA. a\nB. b\nC. c\nD. d\nAnswer: B\n\nTwo,\nor so?\nA. e\nB. f\nC. g\nD. h\nAnswer:",
        "ABCD",
    )
    (item,) = report["hellaswag"]["items"]
    expect(item, "Tea: How to brew. Boil water. Wait. The pot", ["sings. Pour it.", "flies"])
    for n, item in enumerate(report["arc"]["items"]):
        scores = expect(item, f"Question: What is {n} less one?\nAnswer:", ["x", "xx", "x" * 9])
        assert item["acc"] == (scores.argmax() == n % 3)
        assert item["acc_norm"] == ((scores / torch.tensor([1, 2, 9])).argmax() == n % 3)
    score = report["arc"]["scores"]["acc"]
    assert score["low"] < score["value"] == 2 / 6 < score["high"]

    assert [item["id"] for item in report["gsm8k"]["items"]] == ["2", "3"]
    prompt = "Question: 1 and 1?\nAnswer: Add.\n#### 2\n\nQuestion: 3 and 3?\nAnswer:"
    alone = spillway.json("run", model, prompt, raw=True, max_tokens=256, reference=True)
    assert report["gsm8k"]["items"][1]["text"] == alone["text"]


def test_the_change_since_an_earlier_run(spillway, model, files, tmp_path):
    earlier = spillway.json("bench", "quality", model, arc=files["arc"])
    for item in earlier["benchmarks"]["arc"]["items"]:
        item["acc"] = True
    against = tmp_path / "earlier.json"
    against.write_text(json.dumps(earlier))
    table = spillway.output("bench", "quality", model, arc=files["arc"], against=against)
    _, plain, by_length = table.splitlines()
    assert "change -66.7" in plain
    assert plain.endswith("0 gained, 4 lost")
    assert by_length.endswith("0 gained, 0 lost")
    line = spillway.refusal("bench", "quality", model, arc=files["arc"], against=against, limit=5)
    assert "has no results for these arc problems" in line


def test_refusals(spillway, model, files, tmp_path):
    def refusal(**flags):
        return spillway.refusal("bench", "quality", model, **flags)

    assert "gsm8k.jsonl: line 1: question" in refusal(arc=files["gsm8k"])
    unanswered = write_lines(tmp_path / "test.jsonl", [HELLASWAG, HELLASWAG | {"label": None}])
    assert "line 2: label" in refusal(hellaswag=unanswered)
    assert "tea_lore_dev.csv: has only 1 examples" in refusal(mmlu=files["mmlu"])
    assert "give MMLU's data folder" in refusal(mmlu=files["mmlu"] / "test")
    assert "has no problems to ask" in refusal(gsm8k=files["gsm8k"], shots=3)
    assert "problem 1 needs" in refusal(arc=files["arc"], context=20)
    assert spillway.call("bench", "quality", model).returncode == 2
