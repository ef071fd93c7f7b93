#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/matrix.h"

// Where the tensors of a packed model go: see docs/packing.md. Nothing here reads or writes a file.
namespace spillway::pack {

inline constexpr int kVersion = 1;

struct Entry {
  std::string name;
  std::string_view dtype;
  std::vector<uint64_t> shape;
  uint64_t bytes = 0;
  uint64_t offset = 0;  // in its shard's file; lay_out() sets it
};

// Tensors that share one aligned range: an expert, or another tensor with its scales.
using Unit = std::vector<Entry>;

uint64_t bytes_of(const Unit& unit);

// Adds the codes and then the scales of a matrix in a quantized_format().
void add_quantized(Unit& unit, const std::string& name, const MatrixFormat& format);

struct Shard {
  std::string name;
  std::string header;  // the file's first bytes
  uint64_t size = 0;   // what neither the header nor an entry covers is zeros
  size_t first_unit = 0;
  size_t end_unit = 0;
};

struct Layout {
  std::vector<Shard> shards;
  std::string index;  // the text of model.safetensors.index.json
};

// Keeps the order of the units.
Layout lay_out(std::span<Unit> units);

}  // namespace spillway::pack
