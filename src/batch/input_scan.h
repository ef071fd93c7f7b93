#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "batch/items.h"
#include "batch/spool.h"

namespace spillway::batch {

// What a first reading found of a shard's items. A job is defined by this reading.
struct InputScan {
  // Throws Error if the input cannot be read to its end.
  explicit InputScan(Input scanned);

  Input input;
  bool are_requests = false;
  size_t items = 0;
  size_t unreadable = 0;
  std::string first_problem;
  size_t longest = 0;  // in bytes
  uint64_t digest = 0;
  Spool fingerprints;  // one for each item
};

// Reads a shard's items again, and gives only those that are as the scan found them.
class ScannedItems {
 public:
  // `scan` must outlive it.
  explicit ScannedItems(const InputScan& scan);

  // Throws Error at an item that was changed, added or removed.
  std::optional<Item> next();

 private:
  const Input& input_;
  Items items_;
  Spool::Reader fingerprints_;
  uint64_t digest_ = 0;
};

}  // namespace spillway::batch
