#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/file.h"

namespace spillway {

// A file that takes its name, in one step, only once it is whole. Failures throw Error.
class NewFile {
 public:
  enum class Readers : uint8_t { kOwner, kAll };
  // Of the name that it has until then, which a process that is killed leaves behind.
  static constexpr std::string_view kPartialExtension = ".partial";

  NewFile(std::filesystem::path path, Readers readers);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  void append(std::span<const std::byte> bytes);
  void overwrite(uint64_t offset, std::span<const std::byte> bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  Descriptor file_;
  uint64_t size_ = 0;
};

}  // namespace spillway
