"""`chat` in a pseudo-terminal."""

import json
import os
import termios

import pexpect
import pytest

PROMPT = "\x1b[?2004h> "
SUMMARY = r"prompt (\d+), (\d+) reused"
LEFT, UP, BACKSPACE, CTRL_A, CTRL_C, CTRL_D = "\x1b[D", "\x1b[A", "\x7f", "\x01", "\x03", "\x04"


@pytest.fixture
def start(program):
    children = []

    def spawn(model, *flags):
        environment = os.environ | {"TERM": "xterm", "LC_ALL": "C", "NO_COLOR": ""}
        arguments = ["chat", str(model), *map(str, flags)]
        child = pexpect.spawn(
            program.path, arguments, env=environment, encoding="utf-8", timeout=120
        )
        children.append(child)
        child.expect_exact(PROMPT)
        return child

    yield spawn
    for child in children:
        child.close(force=True)


@pytest.fixture
def echo(smol_copy):
    """A model whose template refuses each message by quoting it, which shows what was entered."""
    template = "{{ raise_exception('got ' + messages[-1].content | tojson) }}"
    (smol_copy / "chat_template.jinja").write_text(template)
    return smol_copy


def entered(child, keys):
    child.send(keys + "\r")
    child.expect(r'got (".*")[^"\r]*\r\n')
    message = json.loads(child.match[1])
    child.expect_exact(PROMPT)
    return message


def turn(child, message):
    """Returns the prompt's length, and how much of it was reused."""
    child.send(message + "\r")
    child.expect(SUMMARY)
    counts = tuple(map(int, child.match.groups()))
    child.expect_exact(PROMPT)
    return counts


def assert_leaves(child, keys):
    child.send(keys)
    child.expect(pexpect.EOF)
    assert "\x1b[?2004l" in child.before
    modes = termios.tcgetattr(child.child_fd)
    assert modes[3] & termios.ECHO
    assert modes[6][termios.VINTR] == CTRL_C.encode()
    assert child.wait() == 0


def test_editing_and_history(start, echo):
    child = start(echo)
    assert entered(child, f"한국🌊{BACKSPACE}어{LEFT}é{CTRL_A}¡") == "¡한국é어"
    assert entered(child, f"{UP}!") == "¡한국é어!"
    assert entered(child, f"never{LEFT}{CTRL_C}mind") == "mind"
    assert entered(child, "one\x1b\rtwo") == "one\ntwo"
    assert_leaves(child, CTRL_D)


@pytest.mark.parametrize("line_break", ["\r", "\n", "\r\n"])
def test_a_paste_is_one_message(start, echo, line_break):
    lines = ["/exit", "", "\tनमस्ते", *(f"line {i}" for i in range(60))]
    child = start(echo)
    paste = f"\x1b[200~{line_break.join(lines)}\x1b[201~"
    assert entered(child, f"<{paste}>") == "<" + "\n".join(lines) + ">"


def test_turns_reuse_the_state_until_cleared(start, smol):
    child = start(smol, "--max-tokens", 8)
    first, reused = turn(child, "Hello")
    assert reused == 0
    assert turn(child, "Who are you?")[1] >= first
    child.send("/clear\r")
    child.expect_exact(PROMPT)
    assert turn(child, "Hello")[0] == first
    assert_leaves(child, "/exit\r")


def test_ctrl_c_stops_the_answer(start, smol_copy):
    for path in list(smol_copy.glob("*.json")):  # with no stop token, an answer does not end
        settings = json.loads(path.read_text())
        path.unlink()
        path.write_text(json.dumps({k: v for k, v in settings.items() if "eos_token" not in k}))

    child = start(smol_copy)
    turns = []
    for _ in range(2):
        child.send("Hello\r")
        child.expect(r"Hello\r\n.*[^\x1b]{100}")
        child.sendintr()
        child.expect(r"\[stopped \| (\d+) tokens.*" + SUMMARY)
        turns.append(tuple(map(int, child.match.groups())))
        child.expect_exact(PROMPT)
    (generated, first, _), (_, second, _) = turns
    assert second > first + generated
    assert_leaves(child, CTRL_D)


def test_ctrl_c_stops_the_prefill(start, smol):
    child = start(smol, "--max-tokens", 1, "--prefill-chunk", 1)
    first, _ = turn(child, "Hello")
    child.send("\x1b[200~" + "1" * 3000 + "\x1b[201~\r")
    child.expect(r"Reading \[")
    child.sendintr()
    child.expect_exact("the message was not kept")
    child.expect_exact(PROMPT)
    assert first < turn(child, "Hello")[0] < 100


def test_reasoning_is_dimmed_and_escapes_are_spelled_out(start, smol_copy):
    """Three tokens of "The capital of France is Paris" are renamed: two markers and an escape."""
    path = smol_copy / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    bpe = tokenizer["model"]
    renamed = {"The": "<think>", "Ġis": "</think>", "ĠParis": "ě[2J"}  # ě is the byte ESC
    bpe["vocab"] = {renamed.get(text, text): token for text, token in bpe["vocab"].items()}
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"]]
    bpe["merges"] = [[a, b] for a, b in pairs if not renamed.keys() & {a, b, a + b}]
    path.unlink()
    path.write_text(json.dumps(tokenizer))

    child = start(smol_copy, "--max-tokens", 8)
    child.send("What's the capital of France?\r")
    child.expect(SUMMARY)
    assert "\x1b[2m capital\x1b[0m" in child.before
    assert "\r\n\r\n\\x1b[2J" in child.before
    assert "\x1b[2J" not in child.before
