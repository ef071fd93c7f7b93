"""The real default model, and a text to score with it."""

import json
from pathlib import Path

from safetensors.torch import load_file
from tokenizers import Tokenizer

from support.gguf_file import write_gguf

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"

# Written for the tests, so that no model has it by heart.
PASSAGE = Path(__file__).parent.parent / "models" / "passage.txt"


def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def passage_tokens(folder):
    return tokenizer(folder).encode(PASSAGE.read_text()).ids


def write_first_layers(path, folder, layers):
    """A BF16 GGUF of the model without its later layers."""
    config = json.loads((folder / "config.json").read_text())
    dropped = tuple(f"model.layers.{i}." for i in range(layers, config["num_hidden_layers"]))
    config["num_hidden_layers"] = layers
    weights = load_file(folder / "model.safetensors")
    weights = {name: tensor for name, tensor in weights.items() if not name.startswith(dropped)}
    return write_gguf(path, config, weights, tokenizer=tokenizer(folder))
