#include <algorithm>

#include "base/arithmetic.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/convolve.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// `x` is some of the channels; rows of `weights` and `tail` are `channels` apart.
void convolve_channels(Rows x, const float* weights, float* tail, size_t taps, size_t channels) {
  for (size_t i = 0; i < x.count; ++i) {
    for_each_vector(x.width, [&](auto v) HWY_ATTR {
      Floats input = v.load(x.row(i));
      Floats sum = input * v.load(weights + (taps - 1) * channels);
      for (size_t tap = taps - 1; tap-- > 0;) {
        const Floats older = v.load(tail + tap * channels);
        v.store(input, tail + tap * channels);
        sum = hn::MulAdd(older, v.load(weights + tap * channels), sum);
        input = older;
      }
      v.store(silu(sum), x.row(i));
    });
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(convolve_channels);

void CpuDevice::convolve(Rows x, const Convolution& convolution, SequenceBatch sequences) {
  // Narrower pieces would waste what the hardware prefetches.
  const size_t channels = std::clamp<size_t>(round_up(x.width / pool_.threads(), kStrip), 128, 512);
  const size_t pieces = ceil_div(x.width, channels);
  pool_.run(sequences.size() * pieces, [&](size_t task) {
    const SequenceRows& sequence = sequences[task / pieces];
    const size_t first = task % pieces * channels;
    HWY_DYNAMIC_DISPATCH(convolve_channels)
    (sequence.of(x).columns(first, std::min(channels, x.width - first)),
     convolution.weights + first, sequence.state + first, convolution.taps, x.width);
  });
}

}  // namespace spillway::cpu
#endif
