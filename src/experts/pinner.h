#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/mapping.h"
#include "device/accelerator.h"

namespace spillway {

// Pins pieces of memory for a device on a thread of its own, in the order in which they are added.
//
// Some systems limit pinned memory, and the driver needs some too. So the thread first pins some
// headroom. At the first refusal it releases that, and what it has pinned becomes its quota.
class Pinner {
 public:
  using Piece = std::span<std::byte>;

  Pinner(Accelerator& device, size_t headroom_bytes);

  // Returns at once. The piece is whole pages, which become resident and may be in use meanwhile.
  void add(Piece piece);
  // Forgets and unpins the pieces that start in `range`. No copy may be begun from them meanwhile.
  void remove(Piece range);
  // Returns once every piece is pinned, or the quota is used up.
  void finish();

 private:
  struct Pinned {
    Piece piece;
    std::unique_ptr<Pin> pin;
  };

  bool has_work() const { return !waiting_.empty() && bytes_ + waiting_.front().size() <= quota_; }
  void work(const std::stop_token& stop);
  std::unique_ptr<Pin> pin(Piece piece);
  std::unique_ptr<Pin> pin_beside_headroom(Piece piece);

  Accelerator& device_;
  // Only the thread uses these three.
  Mapping headroom_;
  std::unique_ptr<Pin> headroom_pin_;
  bool was_refused_ = false;

  std::mutex mutex_;  // the thread never holds it while it calls the device
  std::condition_variable_any changed_;
  std::deque<Piece> waiting_;
  Piece current_;
  std::vector<Pinned> pinned_;
  uint64_t bytes_ = 0;
  uint64_t quota_ = UINT64_MAX;
  bool is_awaited_ = false;
  std::jthread thread_;
};

}  // namespace spillway
