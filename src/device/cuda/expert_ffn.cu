#include <algorithm>
#include <array>

#include "base/error.h"
#include "device/cuda/matmul/matmul.cuh"

namespace spillway::cuda {
namespace {

// Collects as many routes as fit the scratch, and runs them together.
class Piece {
 public:
  Piece(CudaDevice& device, Rows x, size_t width, float limit, bool fused)
      : device_(device),
        x_(x),
        width_(width),
        limit_(limit),
        fused_(fused),
        stride_(round_up(width, 4)) {
    const size_t route_bytes =
        (fused ? 1 : 2) * stride_ * sizeof(float) + scratch_per_input(std::max(x.width, width));
    capacity_ = std::min(kMaxRoutes, device.scratch_bytes() / route_bytes);
    require(capacity_ > 0, "expert_ffn: an expert is too wide");
  }

  void add(const ExpertJob& job) {
    for (size_t done = 0; done < job.routes.size();) {
      if (routes_ == capacity_ || part_count_ == kMaxParts) run();
      const size_t count = std::min(job.routes.size() - done, capacity_ - routes_);
      parts_[part_count_++] = {&job.weights, routes_, job.out.slice(done, count)};
      for (const Route& route : job.routes.subspan(done, count)) picks_[routes_++] = route.row;
      done += count;
    }
  }

  void run() {
    if (routes_ == 0) return;
    const Rows hidden{reinterpret_cast<float*>(device_.scratch()), routes_, width_, stride_};
    const Rows gates = hidden.slice(routes_, fused_ ? 0 : routes_);
    auto* scratch = reinterpret_cast<uint8_t*>(gates.row(gates.count));
    const std::span parts(parts_.data(), part_count_);
    const auto multiply_parts = [&](const Inputs& inputs, const auto& product_of) {
      std::ranges::transform(parts, products_.begin(), product_of);
      multiply(device_, inputs, {products_.data(), parts.size()}, scratch);
    };

    const Inputs picked{x_, {picks_.data(), routes_}};
    multiply_parts(picked, [&](const Part& part) {
      const Matrix* gate = fused_ ? &part.expert->gate : nullptr;
      return Product{&part.expert->up, gate, part.first, part.of(hidden), limit_};
    });
    if (!fused_) {
      multiply_parts(picked, [&](const Part& part) {
        return Product{&part.expert->gate, nullptr, part.first, part.of(gates)};
      });
      if (limit_ != kNoLimit) {
        device_.clamp(gates, -kNoLimit, limit_);
        device_.clamp(hidden, -limit_, limit_);
      }
      device_.gate(hidden, gates, Activation::kSilu);
    }
    multiply_parts({hidden}, [](const Part& part) {
      return Product{&part.expert->down, nullptr, part.first, part.out};
    });
    routes_ = part_count_ = 0;
  }

 private:
  static constexpr size_t kMaxRoutes = 8192;
  static constexpr size_t kMaxParts = 256;

  // Some routes of one job.
  struct Part {
    const ExpertWeights* expert;
    size_t first;  // among the piece's routes
    Rows out;

    Rows of(Rows all) const { return all.slice(first, out.count); }
  };

  CudaDevice& device_;
  Rows x_;
  size_t width_;
  float limit_;
  bool fused_;  // one product has both the gate and the up matrix
  size_t stride_;
  size_t capacity_;
  size_t routes_ = 0;
  size_t part_count_ = 0;
  std::array<uint32_t, kMaxRoutes> picks_;
  std::array<Part, kMaxParts> parts_;
  std::array<Product, kMaxParts> products_;
};

}  // namespace

void CudaDevice::expert_ffn(Rows x, std::span<const ExpertJob> jobs) {
  if (jobs.empty()) return;
  const ExpertWeights& any = jobs.front().weights;
  const bool fused = std::ranges::all_of(jobs, [](const ExpertJob& job) {
    return job.weights.gate.format.encoding == job.weights.up.format.encoding;
  });
  Piece piece(*this, x, any.gate.format.rows, any.limit, fused);
  for (const ExpertJob& job : jobs) piece.add(job);
  piece.run();
}

}  // namespace spillway::cuda
