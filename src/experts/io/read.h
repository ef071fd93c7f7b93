#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "base/file.h"

namespace spillway {

// Direct reads need offsets, sizes and addresses that are multiples of the disk's block.
inline constexpr size_t kReadAlignment = 4096;

// Where some byte ranges land in memory when they are read in whole aligned blocks, with
// neighbours merged into one request. Nothing is moved afterwards.
class ReadLayout {
 public:
  static constexpr size_t kMaxRanges = 9;

  struct Extent {
    ByteRange range;  // starts aligned, and ends with the last byte that is wanted
    size_t at;

    size_t aligned_size() const { return round_up(range.size, kReadAlignment); }
  };

  ReadLayout() = default;
  // Empty ranges are left out.
  explicit ReadLayout(std::span<const ByteRange> ranges);

  std::span<const Extent> extents() const { return {extents_.data(), count_}; }
  size_t bytes() const;
  // Where one of the ranges lands; 0 for an empty one.
  size_t offset_of(const ByteRange& range) const;

 private:
  std::array<Extent, kMaxRanges> extents_{};
  size_t count_ = 0;
};

// A request to a Reader. It must stay where it is while it is pending.
class Read {
 public:
  enum class Status : uint8_t { kIdle, kPending, kDone, kFailed };
  // kSoon will be needed, kSpeculative may be, and kBackground only fills memory that is empty.
  enum class Priority : uint8_t { kNeeded, kSoon, kSpeculative, kBackground };

  ReadLayout layout;
  uint8_t* destination = nullptr;  // aligned

  Status status() const { return status_; }
  Priority priority() const { return priority_; }
  // Reports why it failed.
  [[noreturn]] void throw_failure() const { failed_.file->fail_read(failed_.offset, error_); }

 private:
  friend class ReadQueue;

  std::atomic<Status> status_ = Status::kIdle;
  Priority priority_ = Priority::kNeeded;
  size_t started_ = 0;  // extents
  size_t ended_ = 0;
  ByteRange failed_;
  int error_ = 0;
  Read* previous_ = this;  // in a circular list
  Read* next_ = this;
};

}  // namespace spillway
