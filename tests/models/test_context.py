"""How long a context a model's config gives it."""

import pytest

from support import configs
from support.gguf_file import write_gguf
from support.reference import Reference, assert_close
from support.safetensors_folder import write_folder
from support.weights import random_weights

YARN = configs.YARN_ROPE | {"factor": 2.5, "original_max_position_embeddings": 64}


@pytest.mark.parametrize("write", [write_folder, write_gguf])
@pytest.mark.parametrize(
    ("scaling", "stated", "context"),
    [(YARN, 80, 160), (YARN, 170, 170), (configs.LLAMA3_ROPE, 80, 80)],
    ids=["yarn-is-longer", "yarn-is-shorter", "llama3"],
)
def test_only_yarn_extends_the_context(spillway, tmp_path, write, scaling, stated, context):
    config = configs.llama(rope_scaling=scaling, max_position_embeddings=stated)
    weights = random_weights(config)
    model = write(tmp_path / ("model.gguf" if write is write_gguf else "model"), config, weights)
    expected = Reference.of_weights(config, weights).expect(context)
    assert_close(spillway.score(model, expected.tokens, reference=True).logits, expected.logits)

    one_more = spillway.token_file([7] * (context + 1))
    assert f"maximum of {context} " in spillway.refusal("score", model, token_ids=one_more)
