#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "experts/io/read.h"

namespace spillway {

// Reads on their way from the engine's thread to those that talk to the disk.
class ReadQueue {
 public:
  using Priority = Read::Priority;

  // One extent of a Read.
  struct Piece {
    Read* read = nullptr;
    const ReadLayout::Extent* extent = nullptr;

    uint8_t* destination() const { return read->destination + extent->at; }
  };

  // For the engine.
  void submit(Read& read, Priority priority);
  // Moves a pending read up, behind those that have this priority already.
  void promote(Read& read, Priority priority);
  // Makes a read idle again, unless it has begun. Returns whether it is no longer pending.
  bool cancel(Read& read);
  // Counts the reads that have ended, well or badly.
  uint64_t ended() const;
  void wait_until_ended_exceeds(uint64_t count) const;
  void wait(const Read& read) const;
  uint64_t bytes_read() const;

  // For the readers. With `block`, nothing is returned only after close().
  std::optional<Piece> take(bool block);
  // `error` is an errno, or 0 where the file ended early.
  void complete(const Piece& piece, std::optional<int> error);
  void close();

 private:
  static void unlink(Read& read);
  static void append(Read& list, Read& read);
  Read& list_of(Priority priority) { return lists_[static_cast<size_t>(priority)]; }
  Read* next_to_start();

  mutable std::mutex mutex_;
  std::condition_variable submitted_;
  mutable std::condition_variable ended_one_;
  std::array<Read, 4> lists_;  // their heads, by priority
  size_t in_flight_ = 0;
  uint64_t bytes_in_flight_ = 0;
  uint64_t ended_ = 0;
  uint64_t bytes_read_ = 0;
  bool closed_ = false;
};

}  // namespace spillway
