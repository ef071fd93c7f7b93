"""The text side of a synthetic model that speaks Qwen3.6's wire format, with no weights."""

import json
import struct
from pathlib import Path

from support.vocabulary import MARKERS, synthetic_tokenizer

# As in Qwen's own vocabulary, these are added tokens but not special ones.
MARKUP = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "</tool_response>",
]
TEMPLATE = Path(__file__).with_suffix(".jinja").read_text()


def write_text_files(folder, vocab_size=331, template=TEMPLATE):
    """Replaces a model folder's tokenizer and template. The last token ends a turn."""
    tokenizer = synthetic_tokenizer(vocab_size, MARKUP)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": template, "eos_token": MARKERS[-1]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def write_text_model(folder, template=TEMPLATE):
    """A folder that is enough for a ChatModel."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    header = json.dumps({"unused": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    return write_text_files(folder, template=template)


def call_markup(name, /, **arguments):
    """A call as the model writes it."""
    parameters = ""
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parameters += f"<parameter={key}>\n{text}\n</parameter>\n"
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"
