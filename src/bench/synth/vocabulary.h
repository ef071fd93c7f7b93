#pragma once

#include <cstddef>
#include <string_view>

#include "base/json.h"

namespace spillway::synth {

// GGUF metadata for a placeholder tokenizer of `size` tokens, without which llama.cpp would not
// load the file. It encodes text byte by byte. `pipeline` is the real model's tokenizer.ggml.pre.
Json placeholder_vocabulary(size_t size, std::string_view pipeline);

}  // namespace spillway::synth
