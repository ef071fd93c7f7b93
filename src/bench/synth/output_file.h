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
  // `size` is how much will be appended.
  OutputFile(const std::filesystem::path& path, uint64_t size);

  void append(std::span<const uint8_t> bytes);
  // Returns once the disk has all of it.
  void finish();

 private:
  void start_write();
  void write(std::span<const uint8_t> bytes, off_t offset) const;

  Descriptor file_;
  bool direct_ = false;
  Mapping buffers_;
  uint8_t* filling_;
  size_t filled_ = 0;
  off_t written_ = 0;          // or being written
  std::future<void> writing_;  // last, so that it ends before what it uses is destroyed
};

}  // namespace spillway::synth
