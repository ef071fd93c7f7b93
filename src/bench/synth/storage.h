#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/synth/recipe.h"

// The tensors and the settings with which publishers store quantised matrices.
namespace spillway::synth {

// NVFP4 is ModelOpt's. So is FP8, with one scale for the matrix, unless it has `block_scales`. FP4
// is DeepSeek's, and INT4 and INT8 are colibri's.
struct Storage {
  Encoding encoding = Encoding::kBf16;
  std::optional<Encoding> block_scales;  // FP8: one for each 128 x 128
  std::optional<size_t> group;           // integers: the columns under a scale, if not a whole row
};

// Adds MODULE.weight and its scales, which together give values of this deviation around zero. As
// holes they give zeros, because every scale multiplies.
void add_matrix(std::vector<RandomTensor>& tensors, const std::string& module,
                const std::vector<size_t>& shape, Storage storage, float deviation,
                Holes hole_from = Holes::kMatrices);

// What config.json says about FP8 in blocks.
Json block_fp8_config();

// What it says about these tensors. Null if none is FP8 or NVFP4.
Json quantization_config(std::span<const RandomTensor> tensors);

}  // namespace spillway::synth
