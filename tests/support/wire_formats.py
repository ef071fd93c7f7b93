"""The text side of GLM-5.2 and DeepSeek-V4-Flash: their markup over a synthetic vocabulary."""

import json

from support.qwen_text import write_text_model
from support.vocabulary import synthetic_tokenizer

GLM_MARKUP = ["<think>", "</think>", "<tool_response>", "</tool_response>", "<tool_call>"]
GLM_MARKUP += ["<arg_key>", "</arg_key>", "<arg_value>", "</tool_call>", "</arg_value>"]
GLM_ROLES = ["[gMASK]", "<sop>", "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]
BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
DEEPSEEK_MARKUP = ["<｜User｜>", "<｜Assistant｜>", "<｜latest_reminder｜>", "<｜action｜>"]
DEEPSEEK_MARKUP += ["<think>", "</think>", "｜DSML｜"]


def _tokenizer(markup, special):
    tokenizer = synthetic_tokenizer(300, markup)
    tokenizer.add_special_tokens(special)
    return tokenizer


def glm_tokenizer():
    return _tokenizer(GLM_MARKUP, GLM_ROLES)


def deepseek_tokenizer():
    return _tokenizer(DEEPSEEK_MARKUP, [BOS, EOS])


def _write(folder, tokenizer, config, settings):
    write_text_model(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def write_glm(folder, template):
    """A folder that is enough for a ChatModel. No file names a stop token."""
    config = {"model_type": "glm_moe_dsa"}
    return _write(folder, glm_tokenizer(), config, {"chat_template": template} if template else {})


def write_deepseek(folder, **config):
    config = {"model_type": "deepseek_v4"} | config
    return _write(folder, deepseek_tokenizer(), config, {"eos_token": EOS})


def _bare(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def glm_calls(*calls):
    """Each is (name, arguments). This is how the model writes them."""
    text = ""
    for name, arguments in calls:
        text += f"<tool_call>{name}"
        for key, value in arguments.items():
            text += f"<arg_key>{key}</arg_key><arg_value>{_bare(value)}</arg_value>"
        text += "</tool_call>"
    return text


def dsml_calls(*calls):
    text = "\n\n<｜DSML｜tool_calls>\n"
    for name, arguments in calls:
        text += f'<｜DSML｜invoke name="{name}">\n'
        text += "\n".join(
            f'<｜DSML｜parameter name="{key}" string="{json.dumps(isinstance(value, str))}">'
            f"{_bare(value)}</｜DSML｜parameter>"
            for key, value in arguments.items()
        )
        text += "\n</｜DSML｜invoke>\n"
    return text + "</｜DSML｜tool_calls>"
