"""A byte-level BPE vocabulary for synthetic models: bytes, filler, and ChatML's markers last."""

from itertools import islice, product
from string import ascii_uppercase

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PRINTABLE_IDS = 94  # the first ids are "!" to "~"


def synthetic_tokenizer(size, markup=()):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    filler = size - len(alphabet) - len(markup) - len(MARKERS)
    merges = list(islice(product(ascii_uppercase, repeat=2), filler))
    tokens = alphabet + [left + right for left, right in merges]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(list(markup))
    tokenizer.add_special_tokens(MARKERS)
    return tokenizer
