#include "bench/synth/packed.h"

#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "bench/synth/tensor_list.h"
#include "checkpoint/safetensors.h"
#include "pack/contents.h"
#include "pack/names.h"

namespace spillway::synth {
namespace {

using TensorsByName = std::unordered_map<std::string_view, const RandomTensor*>;
using TensorsByOffset = std::map<uint64_t, RandomTensor>;

void add_unit(TensorsByOffset& placed, const pack::Unit& unit, const pack::Task& task,
              const TensorsByName& source) {
  for (const pack::Task::Copy& copy : task.copies) {
    const pack::Entry& entry = unit[copy.entry];
    placed[entry.offset] = *source.at(entry.name);
  }
  for (const auto& [from, format, first] : task.conversions) {
    const std::string& name = unit[first].name;
    std::vector<RandomTensor> parts;
    add_matrix(parts, name.substr(0, name.rfind(".weight")), {format.rows, format.cols},
               {.encoding = format.encoding, .group = format.grid.block_cols},
               TensorList::unit_gain(format.cols),
               pack::is_expert(name) ? Holes::kExperts : Holes::kMatrices);
    for (size_t i = 0; i < parts.size(); ++i) placed[unit[first + i].offset] = std::move(parts[i]);
  }
}

Shard fill_gaps(const pack::Shard& layout, TensorsByOffset placed) {
  Shard shard{.name = layout.name, .header = layout.header};
  uint64_t end = layout.header.size();
  const auto pad_to = [&](uint64_t offset) {
    require(offset >= end, "packed tensors do not overlap");
    if (offset > end)
      shard.tensors.push_back({"", {offset - end}, Encoding::kInt8, {}, Holes::kNone});
  };
  for (auto& [offset, tensor] : placed) {
    pad_to(offset);
    end = offset + tensor.bytes();
    shard.tensors.push_back(std::move(tensor));
  }
  pad_to(layout.size);
  return shard;
}

}  // namespace

Recipe packed(const Recipe& source, const Checkpoint& written) {
  TensorsByName tensors;
  for (const Shard& shard : source.shards) {
    for (const RandomTensor& tensor : shard.tensors) tensors[tensor.name] = &tensor;
  }
  pack::Contents contents = pack::choose_contents(written, {});
  pack::Layout layout = pack::lay_out(contents.units);

  Recipe recipe{.config = source.config, .texts = source.texts, .needs_index = false};
  recipe.texts.push_back({std::string(kSafetensorsIndexName), std::move(layout.index)});
  for (const pack::Shard& shard : layout.shards) {
    TensorsByOffset placed;
    for (size_t i = shard.first_unit; i < shard.end_unit; ++i) {
      add_unit(placed, contents.units[i], contents.tasks[i], tensors);
    }
    recipe.shards.push_back(fill_gaps(shard, std::move(placed)));
  }
  return recipe;
}

}  // namespace spillway::synth
