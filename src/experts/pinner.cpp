#include "experts/pinner.h"

#include <sys/mman.h>

#include <chrono>
#include <functional>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using Clock = std::chrono::steady_clock;

// MADV_POPULATE_WRITE, which older headers lack. Before Linux 5.14 the driver has to do it.
constexpr int kPopulate = 23;

}  // namespace

Pinner::Pinner(Accelerator& device, size_t headroom_bytes)
    : device_(device),
      headroom_(headroom_bytes),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Pinner::add(Piece piece) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(piece);
  changed_.notify_all();
}

void Pinner::remove(Piece range) {
  const auto is_in_range = [&](Piece piece) {
    return !std::less()(piece.data(), range.data()) &&
           std::less()(piece.data(), range.data() + range.size());
  };
  std::unique_lock lock(mutex_);
  std::erase_if(waiting_, is_in_range);
  changed_.wait(lock, [&] { return !is_in_range(current_); });
  for (const Pinned& pinned : pinned_) {
    if (is_in_range(pinned.piece)) bytes_ -= pinned.piece.size();
  }
  std::erase_if(pinned_, [&](const Pinned& pinned) { return is_in_range(pinned.piece); });
  changed_.notify_all();
}

void Pinner::finish() {
  std::unique_lock lock(mutex_);
  is_awaited_ = true;
  changed_.notify_all();
  changed_.wait(lock, [this] { return current_.empty() && !has_work(); });
  is_awaited_ = false;
}

void Pinner::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return has_work(); }) && !stop.stop_requested()) {
    const Piece piece = current_ = waiting_.front();
    waiting_.pop_front();
    const uint64_t bytes_before = bytes_;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    std::unique_ptr<Pin> held = pin_beside_headroom(piece);
    const Clock::duration taken = Clock::now() - start;
    lock.lock();

    if (held) {
      pinned_.push_back({piece, std::move(held)});
      bytes_ += piece.size();
    } else {
      quota_ = bytes_before;
    }
    current_ = {};
    changed_.notify_all();
    // Pinning can hold a lock of the driver's, at which launches must get their turn.
    changed_.wait_for(lock, stop, taken, [this] { return is_awaited_; });
  }
}

std::unique_ptr<Pin> Pinner::pin(Piece piece) {
  madvise(piece.data(), piece.size(), kPopulate);  // so that no page faults under that lock
  try {
    return device_.pin(piece);
  } catch (const Error&) {
    return nullptr;  // the engine's thread will meet the same failure, and can report it
  }
}

std::unique_ptr<Pin> Pinner::pin_beside_headroom(Piece piece) {
  if (was_refused_) return pin(piece);
  if (!headroom_pin_) {
    headroom_pin_ = pin(std::as_writable_bytes(std::span(headroom_.data(), headroom_.size())));
  }
  if (auto held = headroom_pin_ ? pin(piece) : nullptr) return held;
  was_refused_ = true;
  headroom_pin_.reset();
  return nullptr;
}

}  // namespace spillway
