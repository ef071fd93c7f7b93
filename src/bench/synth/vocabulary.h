#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "bench/synth/recipe.h"

namespace spillway::synth {

struct NamedToken {
  size_t id = 0;
  std::string_view text;
  bool special = true;
  std::string_view role;  // "bos", "eos", "eot" or "eom", if it has one
};

// A stand-in for a model's tokenizer, which encodes text byte by byte but for the named tokens.
struct Vocabulary {
  size_t size = 0;
  std::string_view pipeline;  // the real model's tokenizer.ggml.pre
  std::vector<NamedToken> named;
};

// Adds it to a GGUF's metadata, or as a folder's files.
void add_vocabulary(Recipe& recipe, const Vocabulary& vocabulary);

}  // namespace spillway::synth
