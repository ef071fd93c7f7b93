#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "models/model.h"

namespace spillway {

// Writes the experts that answers' tokens choose, as the text that RoutingTrace reads. If the file
// cannot grow, the trace ends with a warning, and the answers go on.
class RoutingRecorder {
 public:
  // Throws if the model has no experts or the file cannot be made.
  RoutingRecorder(std::filesystem::path path, const Model& model);

  // As a ForwardBatch's on_routes.
  void observe(size_t layer, std::span<const Route> routes);
  // Adds some rows of the last batch to one answer's `routing`, and writes that once it is long.
  void collect(size_t first_row, size_t rows, std::vector<uint16_t>& routing);
  // Writes it as one request, and empties it.
  void write(std::vector<uint16_t>& routing);

 private:
  void append(const std::string& text);

  std::filesystem::path path_;
  size_t layers_;
  size_t top_k_;
  std::vector<uint16_t> step_;  // [rows, layers, top_k]
  std::ofstream file_;
  uint64_t bytes_ = 0;
};

}  // namespace spillway
