#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/new_file.h"

namespace spillway::cli {

// Streams an F32 matrix into a NumPy file, which takes its name only once it is complete.
class NpyWriter {
 public:
  // Fails at once if the file cannot be made.
  explicit NpyWriter(const std::filesystem::path& path);

  void append(std::span<const float> row);
  void commit();

 private:
  NewFile file_;
  size_t rows_ = 0;
  size_t columns_ = 0;
};

}  // namespace spillway::cli
