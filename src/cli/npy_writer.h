#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace spillway::cli {

// Streams an F32 matrix into a NumPy file, which takes its name only once it is complete.
class NpyWriter {
 public:
  // Fails at once if the file cannot be made.
  explicit NpyWriter(const std::filesystem::path& path);
  NpyWriter(const NpyWriter&) = delete;
  NpyWriter& operator=(const NpyWriter&) = delete;
  ~NpyWriter();

  void append(std::span<const float> row);
  void commit();

 private:
  void write_header();
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  size_t rows_ = 0;
  size_t columns_ = 0;
};

}  // namespace spillway::cli
