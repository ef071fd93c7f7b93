#pragma once

#include <array>
#include <cstddef>

namespace spillway {

// How many of a prompt's next layer's experts to copy before its routing is known. Too few leave
// PCIe idle while attention runs, and too many take the experts that the CPU could have computed.
// So it follows how many copies have fitted between recent layers.
class PrefetchDepth {
 public:
  // The CPU computes an expert that it would take in the time of `cpu_cost` copies.
  size_t copies(size_t rows, double cpu_cost) const;
  // When a layer's routing became known, `backlog` of its `copies` had not arrived.
  void observe(size_t rows, size_t copies, size_t backlog);

 private:
  double copies_per_row() const;

  // Copies for each row. Models that mix kinds of attention repeat them within this many layers.
  std::array<double, 8> recent_{};
  size_t observed_ = 0;
};

}  // namespace spillway
