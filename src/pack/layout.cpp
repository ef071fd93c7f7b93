#include "pack/layout.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"
#include "experts/io/read.h"
#include "formats/quantize.h"
#include "models/tensor_usage.h"
#include "pack/shard_text.h"

namespace spillway::pack {
namespace {

constexpr uint64_t kShardBytes = 4 * kGiB;
constexpr uint64_t kWidestAlignment = 64;

std::vector<Shard> split(std::span<const Unit> units) {
  std::vector<Shard> shards;
  for (size_t i = 0; i < units.size(); ++i) {
    const uint64_t bytes = round_up(bytes_of(units[i]), kReadAlignment);
    if (shards.empty() || shards.back().size + bytes > kShardBytes) {
      shards.push_back({.first_unit = i});
    }
    shards.back().size += bytes;
    shards.back().end_unit = i + 1;
  }
  return shards;
}

// Those whose sizes are the rounder go first, which aligns them all with no gaps.
std::vector<Entry*> in_order(Unit& unit) {
  std::vector<Entry*> entries;
  for (Entry& entry : unit) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](const Entry* entry) {
    return std::countr_zero(entry->bytes | kWidestAlignment);
  });
  return entries;
}

// Gives the entries their offsets, and returns the header's table.
nlohmann::json place(const Shard& shard, std::span<Unit> units) {
  nlohmann::json table = nlohmann::json::object();
  uint64_t end = 0;
  const auto append = [&](Entry& entry) {
    require(!table.contains(entry.name), "two packed tensors have one name");
    entry.offset = std::exchange(end, end + entry.bytes);
    table[entry.name] = {
        {"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", {entry.offset, end}}};
  };
  for (size_t i = shard.first_unit; i < shard.end_unit; ++i) {
    for (Entry* entry : in_order(units[i])) append(*entry);
    // safetensors allows no bytes that belong to no tensor.
    const uint64_t gap = round_up(end, kReadAlignment) - end;
    Entry padding{fmt::format("{}{}", kPaddingPrefix, i), "U8", {gap}, gap};
    if (gap > 0) append(padding);
  }
  return table;
}

std::string header_of(nlohmann::json table) {
  table["__metadata__"] = {{"format", "pt"}, {"spillway_pack", std::to_string(kVersion)}};
  return shard_header(table, kReadAlignment);
}

}  // namespace

uint64_t bytes_of(const Unit& unit) {
  uint64_t bytes = 0;
  for (const Entry& entry : unit) bytes += entry.bytes;
  return bytes;
}

void add_quantized(Unit& unit, const std::string& name, const MatrixFormat& format) {
  const MatrixParts sizes = MatrixParts::sizes_of(format);
  unit.push_back({name, "U8", {sizes.codes}, sizes.codes});
  unit.push_back({name + ".qs", "F32", {sizes.scales / sizeof(float)}, sizes.scales});
}

Layout lay_out(std::span<Unit> units) {
  std::vector<Shard> shards = split(units);
  nlohmann::json weight_map;
  uint64_t total = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    Shard& shard = shards[i];
    shard.name = shard_name(i + 1, shards.size());
    nlohmann::json table = place(shard, units);
    for (const auto& tensor : table.items()) weight_map[tensor.key()] = shard.name;
    shard.header = header_of(std::move(table));
    total += shard.size;
    shard.size += shard.header.size();
    for (Unit& unit : units.subspan(shard.first_unit, shard.end_unit - shard.first_unit)) {
      for (Entry& entry : unit) entry.offset += shard.header.size();
    }
  }
  return {std::move(shards), shard_index(std::move(weight_map), total)};
}

}  // namespace spillway::pack
