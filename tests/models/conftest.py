"""Quantised synthetic GGUF files, each made once for all the tests that use it."""

from dataclasses import replace

import pytest

from support import configs, llama_cpp
from support.gguf_file import dequantised, encodings, write_gguf
from support.reference import Reference
from support.weights import random_weights

# Rounding now and then changes which expert is chosen last. With all but one chosen, that expert
# weighs little, and a few such tokens do not decide a comparison of mean divergences.
ODD, BY_32, BY_256 = (
    replace(sizes, experts=7, top_k=6) for sizes in (configs.ODD, configs.BY_32, configs.BY_256)
)

# A config, and what to ask of llama-quantize.
QUANTISED = {
    "qwen35moe-F16": (configs.qwen3_5_moe(ODD), "F16", "--pure"),
    "qwen35moe-BF16": (configs.qwen3_5_moe(ODD), "BF16", "--pure"),
    "qwen35moe-Q4_0": (configs.qwen3_5_moe(BY_32), "Q4_0", "--pure"),
    "qwen35moe-Q8_0": (configs.qwen3_5_moe(BY_32), "Q8_0", "--pure"),
    "qwen35moe-Q4_K": (configs.qwen3_5_moe(BY_256), "Q4_K", "--pure"),
    "qwen35moe-Q5_K": (configs.qwen3_5_moe(BY_256), "Q5_K", "--pure"),
    "qwen35moe-Q6_K": (configs.qwen3_5_moe(BY_256), "Q6_K", "--pure"),
    "qwen35moe-mixed": (configs.qwen3_5_moe(BY_256), "Q4_K_M", *llama_cpp.UNEVEN_EXPERTS),
    "qwen35-Q4_K_M": (configs.qwen3_5(BY_256), "Q4_K_M"),
    "qwen3moe-Q5_K_M": (configs.qwen3_moe(BY_256), "Q5_K_M"),
    "qwen3-Q8_0": (configs.qwen3(BY_32, tie_word_embeddings=True), "Q8_0", "--pure"),
    "llama-Q4_K_M": (configs.llama(BY_256, rope_scaling=configs.LLAMA3_ROPE), "Q4_K_M"),
    "granitemoe-Q4_K_M": (configs.granitemoe(BY_256), "Q4_K_M"),
}


@pytest.fixture(scope="session", params=QUANTISED)
def quantised_gguf(request, tmp_path_factory):
    """The file, and transformers on the weights that the `gguf` package reads from it."""
    config, kind, *flags = QUANTISED[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    weights = random_weights(config)
    source = write_gguf(folder / "f32.gguf", config, weights)
    path = llama_cpp.quantize(source, folder / "model.gguf", kind, *flags)
    source.unlink()
    # llama-quantize takes another encoding, without failing, where a row's length does not suit.
    found = set(encodings(path).values())
    assert found == {"F32", kind} if "--pure" in flags else {"Q6_K", kind[:4]} <= found
    return path, Reference.of_weights(config, dequantised(path, config, weights))
