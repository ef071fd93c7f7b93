"""`run`, and `chat` from a pipe, on real weights."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

QUESTION = "What is the capital of France?"


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def ask(program, smol):
    def call(*arguments, tokens=12, **options):
        flags = ["--json", "--max-tokens", tokens]
        return json.loads(program.output("run", smol, *arguments, *flags, **options))

    return call


def test_greedy_text_is_that_of_transformers(program, smol, greedy_answer):
    system = "Answer with emoji 🌊."
    done = program.call(
        "run", smol, QUESTION, "--system", system, "--reference", "--max-tokens", 24
    )
    expected = greedy_answer([{"role": "system", "content": system}, user(QUESTION)], 24)
    assert (done.returncode, done.stdout) == (0, expected.removesuffix("\n") + "\n")
    assert "\x1b" not in done.stderr


def test_repetition_penalty_is_that_of_transformers(ask, greedy_answer):
    reply = ask(QUESTION, "--reference", "--repetition-penalty", 1.8)
    assert reply["text"] == greedy_answer([user(QUESTION)], 12, repetition_penalty=1.8)


def test_raw_continues_the_text(ask, transformers_smol):
    model, tokenizer = transformers_smol
    prompt = tokenizer("def add(a, b):\n", return_tensors="pt")
    expected = model.generate(**prompt, max_new_tokens=12)[0, prompt["input_ids"].shape[1] :]
    reply = ask("--raw", "--reference", stdin=b"def add(a, b):\n")
    assert reply["text"] == tokenizer.decode(expected, skip_special_tokens=True)


def test_json_and_finish_reasons(ask):
    reply = ask(QUESTION, tokens=3)
    assert (reply["finish_reason"], reply["generated_tokens"]) == ("length", 3)
    assert (reply["reasoning"], reply["cached_tokens"]) == ("", 0)
    assert reply["experts"]["hit_rate"] is None
    assert set(reply["timings"]) == {"ttft_s", "decode_s", "prefill_tps", "decode_tps"}

    full = ask(QUESTION, "--context", reply["prompt_tokens"] + 3)
    assert (full["finish_reason"], full["text"]) == ("context_full", reply["text"])

    stopped = ask("--stop", "never", "--stop", "nce is Pa", QUESTION)
    assert (stopped["finish_reason"], stopped["text"]) == ("stop", "The capital of Fra")


def test_a_seed_repeats(ask):
    texts = [ask("Tell a story.", "--top-k", 0, "--seed", seed)["text"] for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_stdin_is_appended_however_it_was_saved(ask):
    expected = ask("Translate:\n\nGood\nmorning")
    for reply in (
        ask("Translate:", stdin=b"\xef\xbb\xbfGood\r\nmorning\r\n"),
        ask(stdin=b"Translate:\n\nGood\nmorning\n"),
    ):
        assert (reply["text"], reply["prompt_tokens"]) == (
            expected["text"],
            expected["prompt_tokens"],
        )


def test_an_idle_stdin_does_not_hang(program, smol):
    reader, writer = os.pipe()
    with os.fdopen(reader) as idle, os.fdopen(writer, "w"):
        done = program.call("run", smol, QUESTION, "--max-tokens", 1, stdin=idle)
    assert (done.returncode, done.stdout) == (0, "The\n")
    assert "--stdin" in done.stderr


def test_a_prompt_longer_than_the_context(program, smol):
    assert "8192" in program.error(1, "run", smol, stdin=b"word " * 9000)


def test_a_model_without_a_template(program, smol_copy):
    (smol_copy / "tokenizer_config.json").unlink()
    assert "run --raw" in program.error(1, "chat", smol_copy)
    assert "run --raw" in program.error(1, "run", smol_copy, "Hi")
    assert program.output("run", smol_copy, "1, 2, 3,", "--raw", "--max-tokens", 2) == " 4\n"


def test_a_full_disk_is_a_failure(program, smol):
    with Path("/dev/full").open("w") as full:
        command = [program.path, "run", smol, "Hi"]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert b"spillway: stdout" in done.stderr


def test_each_line_of_a_pipe_is_a_turn(program, smol, greedy_answer):
    first = greedy_answer([user(QUESTION)], 12)
    history = [user(QUESTION), {"role": "assistant", "content": first}]
    second = greedy_answer([*history, user("And of Spain?")], 12)

    lines = [QUESTION, "", "word " * 300, "And of Spain?", "/clear", QUESTION, "/exit", "Unread"]
    flags = ["--reference", "--max-tokens", 12, "--context", 200]
    done = program.call("chat", smol, *flags, stdin="\r\n".join(lines).encode())
    assert done.stdout == f"{first}\n{second}\n{first}\n"
    assert done.returncode == 1
    assert "the history is kept" in done.stderr

    turns = [tuple(map(int, n)) for n in re.findall(r"prompt (\d+), (\d+) reused", done.stderr)]
    assert turns[0][1] == 0
    assert turns[1][1] >= turns[0][0]


def test_a_chat_goes_on_warm_after_a_restart(program, smol, greedy_answer, cache_folder):
    first = greedy_answer([user(QUESTION)], 12)
    history = [user(QUESTION), {"role": "assistant", "content": first}, user("And of Spain?")]
    flags = ["--reference", "--max-tokens", 12]

    program.output("chat", smol, *flags, "--private", stdin=QUESTION.encode())
    program.output("run", smol, QUESTION, *flags)
    assert not list(cache_folder.iterdir())

    opening = program.call("chat", smol, *flags, stdin=QUESTION.encode())
    done = program.call("chat", smol, *flags, "--continue", stdin=b"And of Spain?")
    assert done.stdout == greedy_answer(history, 12) + "\n"
    assert int(re.search(r"(\d+) reused", done.stderr)[1]) > int(
        re.search(r"prompt (\d+)", opening.stderr)[1]
    )
