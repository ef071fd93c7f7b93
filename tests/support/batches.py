"""Input for `spillway batch`."""

import json
import random
from string import ascii_lowercase


def documents(count, length, seed=0):
    """Records whose texts are `length` tokens in the synthetic vocabulary."""
    chance = random.Random(seed)
    return [
        {"id": f"doc-{number}", "text": "".join(chance.choices(ascii_lowercase, k=length))}
        for number in range(count)
    ]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path
