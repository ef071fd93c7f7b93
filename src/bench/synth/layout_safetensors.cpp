#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <tuple>

#include "base/byte_size.h"
#include "base/error.h"
#include "bench/synth/layout.h"
#include "checkpoint/safetensors.h"

namespace spillway::synth {
namespace {

constexpr uint64_t kShardBytes = 4 * kGiB;

struct Dtype {
  Encoding encoding;
  std::string_view name;
};

// The safetensors library sorts a file's tensors in this order, and then by name. Doing likewise
// puts an expert's scales as far from its codes as they are in a published file.
constexpr auto kDtypes = std::to_array<Dtype>({
    {Encoding::kF32, "F32"},
    {Encoding::kBf16, "BF16"},
    {Encoding::kFp8, "F8_E4M3"},
    {Encoding::kNvfp4, "U8"},
});

const Dtype* dtype(const RandomTensor& tensor) {
  const auto* found = std::ranges::find(kDtypes, tensor.encoding, &Dtype::encoding);
  require(found != kDtypes.end(), "the encoding has a safetensors dtype");
  return found;
}

std::vector<FileLayout> split_into_shards(const Recipe& recipe) {
  std::vector<FileLayout> shards;
  uint64_t filled = 0;
  for (const RandomTensor& tensor : recipe.tensors) {
    if (shards.empty() || filled + tensor.bytes() > kShardBytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().tensors.push_back(&tensor);
    filled += tensor.bytes();
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].name = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    std::ranges::sort(shards[i].tensors, {}, [](const RandomTensor* tensor) {
      return std::tuple(dtype(*tensor), std::string_view(tensor->name));
    });
  }
  return shards;
}

// The length of the JSON, and then the JSON, padded with spaces to a multiple of 8.
std::string header(const FileLayout& shard) {
  nlohmann::json entries{{"__metadata__", {{"format", "pt"}}}};
  uint64_t offset = 0;
  for (const RandomTensor* tensor : shard.tensors) {
    std::vector<size_t> shape = tensor->shape;
    if (tensor->encoding == Encoding::kNvfp4) shape.back() /= 2;  // two codes to a U8
    nlohmann::json& entry = entries[tensor->name];
    entry["dtype"] = dtype(*tensor)->name;
    entry["shape"] = shape;
    entry["data_offsets"] = {offset, offset + tensor->bytes()};
    offset += tensor->bytes();
  }
  std::string text = entries.dump();
  text.resize(round_up(text.size(), 8), ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

}  // namespace

std::vector<FileLayout> lay_out_safetensors(const Recipe& recipe) {
  std::vector<FileLayout> files = split_into_shards(recipe);
  nlohmann::json index;
  uint64_t total = 0;
  for (FileLayout& shard : files) {
    shard.header = header(shard);
    for (const RandomTensor* tensor : shard.tensors) {
      index["weight_map"][tensor->name] = shard.name;
      total += tensor->bytes();
    }
  }
  index["metadata"]["total_size"] = total;
  files.push_back({std::string(kSafetensorsIndexName), index.dump(2) + '\n'});
  files.push_back({std::string(kConfigName), recipe.config.dump(2) + '\n'});
  return files;
}

}  // namespace spillway::synth
