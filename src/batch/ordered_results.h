#pragma once

#include <cstddef>
#include <deque>
#include <exception>
#include <optional>
#include <string_view>

#include "base/byte_size.h"
#include "batch/input_scan.h"
#include "batch/result.h"
#include "batch/result_file.h"

namespace spillway::batch {

// Hands out the items that have no result yet, and writes results in the items' order.
class OrderedResults {
 public:
  // Covers the items that are out, and the results that wait for earlier ones.
  static constexpr size_t kMemory = 12 * kMiB;

  struct Entry {
    Item item;
    Deliver deliver;  // to be called once; throws Error if the output cannot be written
  };

  // Both must outlive it.
  OrderedResults(const InputScan& scan, ResultFile& file) : items_(scan), file_(file) {}

  // Passes over the items that have lines in the file. Throws Error if one is not its item's
  // result.
  void recover();
  // Nothing at the end, while too many are out, and from an item that cannot be read as surveyed.
  std::optional<Entry> next();
  // Throws the Error, if any, at which next() stopped. It waits so that the items that are out can
  // still get their lines.
  void check_input() const;

  const Tally& written() const { return written_; }

 private:
  void check_off(std::string_view line);
  void accept(size_t index, Result result);

  ScannedItems items_;
  std::exception_ptr input_failure_;
  ResultFile& file_;
  Tally written_;
  std::deque<std::optional<Result>> out_;
  size_t held_bytes_ = 0;
};

}  // namespace spillway::batch
