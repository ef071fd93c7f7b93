import json
from itertools import count

import pytest

from support import configs
from support.batches import write_lines
from support.qwen_text import write_text_files
from support.safetensors_folder import write_folder
from support.weights import random_weights


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Synthetic, with both kinds of state and Qwen3.6's chat format. A token is about one byte."""
    config = configs.qwen3_5_moe()
    folder = tmp_path_factory.mktemp("batch") / "model"
    return write_text_files(write_folder(folder, config, random_weights(config)))


@pytest.fixture
def batch(spillway, model, tmp_path):
    """Runs a new job on a path or a list of records. Returns its results, and keeps its report."""
    numbers = count()

    def run(source, model=model, program=spillway, **flags):
        number = next(numbers)
        if isinstance(source, list):
            source = write_lines(tmp_path / f"in{number}.jsonl", source)
        run.out = tmp_path / f"out{number}.jsonl"
        run.report = program.json("batch", model, source, run.out, threads=1, **flags)
        return [json.loads(line) for line in run.out.read_bytes().splitlines()]

    return run
