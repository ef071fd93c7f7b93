#include "experts/io/read_queue.h"

#include <algorithm>

#include "base/byte_size.h"
#include "base/error.h"

namespace spillway {
namespace {

// Enough to keep a disk busy, and little for a needed read to queue behind.
constexpr size_t kMaxInFlightForHints = 16;
// A read cannot be stopped once it has begun, so few of those that may be for nothing do.
constexpr uint64_t kMaxSpeculativeBytesInFlight = 12 * kMiB;
constexpr uint64_t kMaxBytesInFlightForSpares = 32 * kMiB;

}  // namespace

void ReadQueue::unlink(Read& read) {
  read.previous_->next_ = read.next_;
  read.next_->previous_ = read.previous_;
  read.previous_ = read.next_ = &read;
}

void ReadQueue::append(Read& list, Read& read) {
  read.previous_ = list.previous_;
  read.next_ = &list;
  list.previous_->next_ = &read;
  list.previous_ = &read;
}

void ReadQueue::submit(Read& read, Priority priority) {
  require(read.status() != Read::Status::kPending && read.layout.bytes() > 0, "bad read");
  {
    const std::scoped_lock lock(mutex_);
    read.status_ = Read::Status::kPending;
    read.started_ = read.ended_ = 0;
    read.failed_ = {};
    read.priority_ = priority;
    append(list_of(priority), read);
  }
  submitted_.notify_one();
}

void ReadQueue::promote(Read& read, Priority priority) {
  {
    const std::scoped_lock lock(mutex_);
    read.priority_ = std::min(read.priority_, priority);
    if (read.next_ == &read) return;
    unlink(read);
    append(list_of(read.priority_), read);
  }
  submitted_.notify_one();
}

bool ReadQueue::cancel(Read& read) {
  const std::scoped_lock lock(mutex_);
  if (read.status() == Read::Status::kPending && read.started_ == 0) {
    unlink(read);
    read.status_ = Read::Status::kIdle;
  }
  return read.status() != Read::Status::kPending;
}

uint64_t ReadQueue::ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

void ReadQueue::wait_until_ended_exceeds(uint64_t count) const {
  std::unique_lock lock(mutex_);
  ended_one_.wait(lock, [&] { return ended_ > count; });
}

void ReadQueue::wait(const Read& read) const {
  std::unique_lock lock(mutex_);
  ended_one_.wait(lock, [&] { return read.status() != Read::Status::kPending; });
}

uint64_t ReadQueue::bytes_read() const {
  const std::scoped_lock lock(mutex_);
  return bytes_read_;
}

Read* ReadQueue::next_to_start() {
  for (Read& list : lists_) {
    if (list.next_ == &list) continue;
    const Priority priority = list.next_->priority_;
    if (priority >= Priority::kSoon && in_flight_ >= kMaxInFlightForHints) break;
    if (priority == Priority::kSpeculative && bytes_in_flight_ >= kMaxSpeculativeBytesInFlight)
      break;
    if (priority == Priority::kBackground && bytes_in_flight_ >= kMaxBytesInFlightForSpares) break;
    return list.next_;
  }
  return nullptr;
}

std::optional<ReadQueue::Piece> ReadQueue::take(bool block) {
  std::unique_lock lock(mutex_);
  if (block) submitted_.wait(lock, [&] { return closed_ || next_to_start(); });
  Read* read = next_to_start();
  if (closed_ || !read) return std::nullopt;

  const Piece piece{read, &read->layout.extents()[read->started_++]};
  if (read->started_ == read->layout.extents().size()) unlink(*read);
  ++in_flight_;
  bytes_in_flight_ += piece.extent->range.size;
  // Readers wake one another, so that none is woken for nothing.
  if (next_to_start()) submitted_.notify_one();
  return piece;
}

void ReadQueue::complete(const Piece& piece, std::optional<int> error) {
  const std::scoped_lock lock(mutex_);
  Read& read = *piece.read;
  --in_flight_;
  bytes_in_flight_ -= piece.extent->range.size;
  bytes_read_ += piece.extent->range.size;
  if (error) {
    read.failed_ = piece.extent->range;
    read.error_ = *error;
  }
  if (++read.ended_ < read.layout.extents().size()) return;
  read.status_ = read.failed_.file ? Read::Status::kFailed : Read::Status::kDone;
  ++ended_;
  ended_one_.notify_all();
}

void ReadQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  submitted_.notify_all();
}

}  // namespace spillway
