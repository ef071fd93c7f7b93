import subprocess

import pytest
from huggingface_hub import constants


class Program:
    def __init__(self, path):
        self.path = str(path)

    def call(self, *arguments, stdin=b"", **options):
        source = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
        command = [self.path, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, timeout=300, **source, **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def output(self, *arguments, **options):
        done = self.call(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def error(self, status, *arguments, **options):
        """The one line with which the call fails."""
        done = self.call(*arguments, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        assert done.stderr.startswith("spillway: ")
        assert done.stderr.endswith("\n")
        assert done.stderr[:-1].isprintable()
        return done.stderr


@pytest.fixture(scope="session")
def program(build_dir):
    return Program(build_dir / "spillway")


@pytest.fixture(scope="session")
def smol(hub_model):
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture
def smol_copy(smol, tmp_path):
    """A folder of links to the model's files, which a test may remove or replace."""
    folder = tmp_path / "model"
    folder.mkdir()
    for file in smol.iterdir():
        (folder / file.name).symlink_to(file)
    return folder


@pytest.fixture(scope="session")
def transformers_smol(smol):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(smol)


@pytest.fixture(scope="session")
def greedy_answer(transformers_smol):
    """What transformers answers to a list of messages."""
    model, tokenizer = transformers_smol

    def answer(messages, tokens, **settings):
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        ids = model.generate(**prompt, max_new_tokens=tokens, **settings)[0]
        return tokenizer.decode(ids[prompt["input_ids"].shape[1] :], skip_special_tokens=True)

    return answer


@pytest.fixture(autouse=True)
def cache_folder(monkeypatch, tmp_path_factory):
    """No test sees the state that another, or the user, has saved."""
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder
