#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "bench/synth/recipe.h"

namespace spillway::synth {

// A file's bytes: the header, and then each tensor, padded to a multiple of `alignment`.
struct FileLayout {
  std::string name;  // within the checkpoint's folder; empty if this file is the checkpoint
  std::string header;
  std::vector<const RandomTensor*> tensors;  // the recipe's
  size_t alignment = 1;

  // What it takes of a disk, near enough. Without holes, that is its length.
  uint64_t size(Holes holes = Holes::kNone) const {
    uint64_t bytes = header.size();
    for (const RandomTensor* tensor : tensors) {
      if (!tensor->is_hole(holes)) bytes += round_up(tensor->bytes(), alignment);
    }
    return bytes;
  }
};

// Shards, their index, the texts and, last, config.json.
std::vector<FileLayout> lay_out_safetensors(const Recipe& recipe);
std::vector<FileLayout> lay_out_gguf(const Recipe& recipe);

inline std::vector<FileLayout> lay_out(const Recipe& recipe) {
  return recipe.container == Container::kGguf ? lay_out_gguf(recipe) : lay_out_safetensors(recipe);
}

}  // namespace spillway::synth
