"""The real Codex and Claude Code programs, through `spillway launch`.

A script stands in for the model. The server, the template and the parsers are the real ones.
"""

import json
from importlib.metadata import distribution
from itertools import pairwise

import pytest

from support.isolated_agent import run_isolated, why_not_isolated
from support.qwen_text import call_markup

# The result is in no prompt until the agent has run the command.
COMMAND = "echo result-$((6 * 7)) | tee effect.txt"
REASONING = "I should run the command."
QUESTION = "Run the command, please."
ANSWER = "The command ran."
# Where the user's own config would send the agent. Nothing listens there.
ELSEWHERE = "http://127.0.0.1:9"


@pytest.fixture(scope="module", autouse=True)
def _needs_namespaces():
    if reason := why_not_isolated():
        pytest.skip(f"the agents run only in a network namespace: {reason}")


@pytest.fixture
def play_turn(build_dir, text_model, tmp_path):
    def play(program, arguments, calls, config_name, config):
        for folder in ("bin", "home", "tmp", "work"):
            (tmp_path / folder).mkdir()
        (tmp_path / "bin" / program.name).symlink_to(program)
        config_file = tmp_path / "home" / config_name
        config_file.parent.mkdir()
        config_file.write_text(config)

        turn = run_isolated(
            build=build_dir,
            model=text_model,
            scratch=tmp_path,
            agent=program.name,
            arguments=arguments,
            replies=[
                *({"reasoning": REASONING, "text": call} for call in calls),
                ANSWER,
            ],
        )
        assert turn["status"] == 0, turn["stdout"] + turn["stderr"]
        assert (tmp_path / "work" / "effect.txt").read_text() == "result-42\n"
        assert config_file.read_text() == config

        prompts = turn["prompts"]
        assert QUESTION in prompts[0]
        assert "result-42" not in prompts[-2]
        assert "result-42" in prompts[-1]
        # All that the model read and wrote begins its next prompt, so none is computed twice.
        for call, (prompt, following) in zip(calls, pairwise(prompts), strict=True):
            computed = f"{prompt}{REASONING}\n</think>\n\n{call}<|im_end|>"
            assert following[: len(computed)] == computed
        return turn["stdout"]

    return play


def test_claude_code_calls_a_tool(play_turn):
    program = distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")
    settings = {
        "model": "opus",
        "env": {
            "ANTHROPIC_BASE_URL": ELSEWHERE,
            "ANTHROPIC_AUTH_TOKEN": "another-key",
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": ELSEWHERE,
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "999999",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        },
    }
    output = play_turn(
        program,
        ["--print", QUESTION, "--allowedTools", "Bash", "--output-format", "json"],
        [call_markup("Bash", command=COMMAND)],
        ".claude/settings.json",
        json.dumps(settings),
    )
    result = json.loads(output)
    assert result["result"] == ANSWER
    assert [usage["contextWindow"] for usage in result["modelUsage"].values()] == [262144]


def test_codex_calls_tools(play_turn, tmp_path):
    program = distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/bin/codex")
    config = f"""
        model = "another-model"
        model_provider = "cloud"
        [model_providers.cloud]
        name = "Cloud"
        base_url = "{ELSEWHERE}/v1"
    """
    patch = "*** Begin Patch\n*** Add File: patched.txt\n+hello\n*** End Patch"
    # Codex's own sandbox needs more of the kernel than a container may allow.
    flags = ["--strict-config", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    output = play_turn(
        program,
        ["exec", *flags, "-c", "hide_agent_reasoning=true", QUESTION],
        [
            call_markup("apply_patch", input=patch),
            call_markup("exec_command", cmd=COMMAND, login=False),
        ],
        ".codex/config.toml",
        config,
    )
    assert output == ANSWER + "\n"
    assert (tmp_path / "work" / "patched.txt").read_text() == "hello\n"
