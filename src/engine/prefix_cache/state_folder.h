#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "base/file.h"
#include "engine/planning/setup.h"

namespace spillway {

// Stands for all that decides the bits of a model's state: its files, and how it is computed.
uint64_t state_key(uint64_t files_key, const Setup& setup);

// Where one model's conversations are saved, beside other models', for the owner's eyes only. The
// first process to open it may write to it, and the others only read.
class StateFolder {
 public:
  static std::filesystem::path default_root();
  static std::filesystem::path path_in(const std::filesystem::path& root, uint64_t key);

  // `cap` bounds all of `root`. Throws Error if the folder cannot be made.
  StateFolder(const std::filesystem::path& root, uint64_t key, std::optional<uint64_t> cap);

  const std::filesystem::path& path() const { return path_; }
  uint64_t key() const { return key_; }
  bool writable() const { return static_cast<bool>(lock_); }

  // Whether it may grow from `bytes` by `more`. To make that so, it removes the state of models
  // that are not running, starting with the one that ran longest ago.
  bool make_room(uint64_t bytes, uint64_t more);

 private:
  bool remove_oldest_other();
  uint64_t count_others() const;

  std::filesystem::path path_;
  uint64_t key_;
  uint64_t cap_;
  Descriptor lock_;
  uint64_t others_bytes_ = 0;
};

}  // namespace spillway
