#pragma once

#include <cstdint>
#include <vector>

#include "bench/synth/recipe.h"

// The ways in which publishers share tensors out among files.
namespace spillway::synth {

// Fills one shard after another with at most `most` bytes.
std::vector<Shard> split_in_order(std::vector<RandomTensor> tensors, uint64_t most);
std::vector<Shard> split_by_name(std::vector<RandomTensor> tensors, uint64_t most);

// Moves each shard's first tensor to the one before, and so away from any scales that follow it.
void part_from_scales(std::vector<Shard>& shards);

// A GGUF's parts as Unsloth has them: the first holds only the metadata.
std::vector<Shard> split_like_unsloth(std::vector<RandomTensor> tensors);

}  // namespace spillway::synth
