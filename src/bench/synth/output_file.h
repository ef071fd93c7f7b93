#pragma once

#include <cstdint>
#include <filesystem>
#include <future>
#include <span>

#include "base/file.h"
#include "base/mapping.h"

namespace spillway::synth {

// A new file, written from start to end and kept out of the page cache. One buffer is filled while
// the disk takes the other. Failures are std::system_error.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);

  // Asks for few, long extents for a file of this size that will have no holes.
  void reserve(uint64_t size);
  void append(std::span<const uint8_t> bytes);
  // Appends zeros, as a hole wherever they fill a page.
  void skip(uint64_t bytes) { skipped_ += bytes; }
  // Returns once the disk has all of it.
  void finish();

 private:
  void pass_skipped();
  void fill(std::span<const uint8_t> bytes);
  void start_write();
  void write(std::span<const uint8_t> bytes, off_t offset) const;

  Descriptor file_;
  bool direct_ = false;
  Mapping buffers_;
  uint8_t* filling_;
  size_t filled_ = 0;
  uint64_t skipped_ = 0;       // after those
  off_t written_ = 0;          // or being written
  std::future<void> writing_;  // last, so that it ends before what it uses is destroyed
};

}  // namespace spillway::synth
