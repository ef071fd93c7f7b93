#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "device/cpu/cpu_device.h"

namespace spillway::cpu {
namespace {

constexpr size_t kChannelsPerTask = 64;

// One channel's weighted mean, under way. All zeros is one that has seen nothing.
struct RunningMean {
  float top_score;
  float weight;
  float sum;

  void add(float value, float score) {
    const float top = weight == 0 ? score : std::max(top_score, score);
    const float fade = weight == 0 ? 0 : std::exp(top_score - top);
    const float share = std::exp(score - top);
    *this = {top, weight * fade + share, sum * fade + share * value};
  }
};

}  // namespace

void CpuDevice::compress(Rows values, Rows scores, const Compression& compression, float* state,
                         size_t position, Rows out) {
  const size_t width = compression.width;
  const std::span means(reinterpret_cast<RunningMean*>(state), compression.input_width());
  pool_.run(ceil_div(width, kChannelsPerTask), [&](size_t task) {
    const size_t end = std::min(width, (task + 1) * kChannelsPerTask);
    for (size_t token = 0; token < values.count; ++token) {
      const size_t place = (position + token) % compression.ratio;
      const float* bias = compression.bias + place * means.size();
      for (size_t channel = task * kChannelsPerTask; channel < end; ++channel) {
        for (size_t i = channel; i < means.size(); i += width) {
          means[i].add(values.row(token)[i], scores.row(token)[i] + bias[i]);
        }
        if (place + 1 < compression.ratio) continue;
        RunningMean done = std::exchange(means[channel], {});
        // The first halves of this block begin the next entry.
        if (compression.overlap) std::swap(done, means[width + channel]);
        out.row(compression.completed(position, token))[channel] = done.sum / done.weight;
      }
    }
  });
}

}  // namespace spillway::cpu
