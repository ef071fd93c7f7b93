#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string_view>

#include "base/byte_size.h"
#include "batch/items.h"
#include "batch/result.h"
#include "batch/result_file.h"

namespace spillway::batch {

// Hands out the items that have no result yet, and writes results in the items' order.
class Ledger {
 public:
  // Covers the items that are out, and the results that wait for earlier ones.
  static constexpr size_t kMemory = 12 * kMiB;

  struct Entry {
    Item item;
    Deliver deliver;  // to be called once; throws Error if the output cannot be written
  };

  // Throws Error if a line in `file` is not its item's result.
  Ledger(Items& items, ResultFile& file);

  // Nothing at the end, and while too many are out.
  std::optional<Entry> next();

  size_t written() const { return written_; }
  size_t errors() const { return errors_; }

 private:
  void check_off(std::string_view line);
  void accept(size_t index, Result result);

  Items& items_;
  ResultFile& file_;
  size_t written_ = 0;
  size_t errors_ = 0;
  std::deque<std::optional<Result>> out_;
  size_t held_bytes_ = 0;
};

}  // namespace spillway::batch
