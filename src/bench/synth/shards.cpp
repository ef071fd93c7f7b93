#include "bench/synth/shards.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace spillway::synth {

std::vector<Shard> split_in_order(std::vector<RandomTensor> tensors, uint64_t most) {
  std::vector<Shard> shards;
  uint64_t filled = 0;
  for (RandomTensor& tensor : tensors) {
    if (shards.empty() || filled + tensor.bytes() > most) {
      shards.emplace_back();
      filled = 0;
    }
    filled += tensor.bytes();
    shards.back().tensors.push_back(std::move(tensor));
  }
  return shards;
}

std::vector<Shard> split_by_name(std::vector<RandomTensor> tensors, uint64_t most) {
  std::ranges::sort(tensors, {}, &RandomTensor::name);
  return split_in_order(std::move(tensors), most);
}

void part_from_scales(std::vector<Shard>& shards) {
  for (size_t i = 1; i < shards.size(); ++i) {
    std::vector<RandomTensor>& tensors = shards[i].tensors;
    if (tensors.size() == 1) continue;
    shards[i - 1].tensors.push_back(std::move(tensors.front()));
    tensors.erase(tensors.begin());
  }
}

std::vector<Shard> split_like_unsloth(std::vector<RandomTensor> tensors) {
  // llama-quantize's order: by block, with what is in none first, and then by name.
  std::ranges::sort(tensors, {}, [](const RandomTensor& tensor) {
    const int block = tensor.name.starts_with("blk.") ? std::stoi(tensor.name.substr(4)) : -1;
    return std::pair(block, std::string_view(tensor.name));
  });
  std::vector<Shard> shards = split_in_order(std::move(tensors), 50'000'000'000);
  shards.emplace(shards.begin());
  return shards;
}

}  // namespace spillway::synth
