#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "device/operands.h"

namespace spillway {

// A layer of experts, from its router's logits on. y is the weighted sum of their results.
struct ExpertLayer {
  Rows x;  // dense, like y
  Rows logits;
  RouterRule rule;
  // With a preset rule, or to overrule the choice: each route's expert, row by row.
  std::span<const Route> named;
  const ExpertWeights* shared = nullptr;  // an expert that every row uses
  const float* shared_logits = nullptr;   // if set, its weight for each row is their sigmoid
  Rows y;
};

// A GPU's own list of the experts in its memory. With it the GPU routes a decode batch and runs
// those experts without a word from the host, which learns the routes meanwhile.
class ExpertTable {
 public:
  static constexpr size_t kMaxRows = 32;
  static constexpr size_t kMaxTopK = 16;
  static constexpr size_t kMaxWidth = 4096;  // of an expert

  struct Entry {
    uint32_t index;                // counts through the experts of each layer in turn
    const ExpertWeights* weights;  // null for one that leaves
  };

  // The most that a table takes, on the GPU and in RAM.
  static constexpr uint64_t device_bytes(size_t experts) { return 320 * experts; }
  static constexpr uint64_t host_bytes(size_t layers, size_t hidden) {
    return kMaxRows * (layers * kMaxTopK * 2 * sizeof(Route) + hidden * sizeof(float));
  }
  static bool accepts(const MatrixFormat& gate, const MatrixFormat& up) {
    return gate.encoding == up.encoding && gate.rows <= kMaxWidth;
  }

  virtual ~ExpertTable() = default;

  // In the order of the compute stream. The table starts empty. No index may come twice.
  virtual void update(std::span<const Entry> entries) = 0;
  // Queues the layer, leaving out of y the experts that the table lacks. `width` is that of the
  // routed ones. The routes of the layer's last run must have been awaited.
  virtual void run(size_t index, const ExpertLayer& layer, size_t width, bool sends_x) = 0;
  // Waits for the routes of that run, row by row, and not for its experts.
  virtual void await_routes(size_t index, std::span<Route> routes) = 0;
  // In RAM: the x of the last run that sent it, once that run's routes have been awaited.
  virtual Rows sent_x() const = 0;
};

}  // namespace spillway
