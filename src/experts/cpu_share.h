#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "device/accelerator.h"

namespace spillway {

// The CPU's share of a layer whose activations are on a GPU. It fetches the input, adds up the
// weighted results of each row in RAM, and returns one sum for each row that it has touched.
class CpuShare {
 public:
  static uint64_t host_bytes(size_t max_rows, size_t hidden);

  CpuShare(Accelerator& gpu, Device& cpu, size_t max_rows, size_t hidden);

  size_t max_rows() const { return sum_of_row_.size(); }
  size_t rows_touched() const { return sum_routes_.size(); }

  // A layer begins with one of these: a copy of its input from the GPU, or one that is in RAM.
  void retrieve(Rows x);
  void adopt(Rows sent_x);
  void await_input();
  // `results` are those of the jobs, one after another.
  void run(std::span<const ExpertJob> jobs, Rows results);

  // Both add the CPU's sums to the GPU's, by way of `inbox`, which is on the GPU. The first is for
  // a few rows, and overtakes the queued copies of experts. The second takes its turn among those,
  // as soon as `inbox_free` has completed.
  void upload_sums(Rows inbox, Rows sums);
  void transfer_sums(Rows inbox, Accelerator::Event inbox_free, Rows sums);

 private:
  static constexpr uint32_t kUntouched = UINT32_MAX;

  std::span<const std::byte> bytes_of_sums(size_t first, size_t count) const;

  Accelerator& gpu_;
  Device& cpu_;
  Mapping memory_;
  std::unique_ptr<Pin> pin_;
  Rows retrieved_x_;
  Rows sums_;  // in the order in which their rows were first touched
  Rows x_;     // whole after `retrieved_`
  Accelerator::Event retrieved_;
  Accelerator::Event transferred_;
  std::vector<uint32_t> sum_of_row_;
  std::vector<Route> sum_routes_;     // from each sum to its row
  std::vector<Route> result_routes_;  // from each result to its sum
};

}  // namespace spillway
