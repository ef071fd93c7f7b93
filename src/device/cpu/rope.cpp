#include <algorithm>
#include <array>
#include <cmath>

#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/rope.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// Takes kLanes pairs at a time through all the heads, which share their angles.
void rotate_row(float* row, size_t width, const Rope& rope, size_t position) {
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  for (size_t first = 0; first < rope.pairs; first += kLanes) {
    const size_t count = std::min(kLanes, rope.pairs - first);
    std::array<float, kLanes> cosines{};
    std::array<float, kLanes> sines{};
    for (size_t i = 0; i < count; ++i) {
      // The angle is rounded to F32, as it was in training.
      const float angle = static_cast<float>(position) * rope.frequencies[first + i];
      cosines[i] = std::cos(angle) * rope.magnitude;
      sines[i] = std::sin(angle) * (rope.backwards ? -rope.magnitude : rope.magnitude);
    }
    const Floats cos = hn::LoadU(kF32, cosines.data());
    const Floats sin = hn::LoadU(kF32, sines.data());
    const auto rotate = [&](Floats x, Floats y)
                            HWY_ATTR { return std::array{x * cos - y * sin, y * cos + x * sin}; };
    for (size_t head = rope.first; head < width; head += rope.head_size) {
      if (adjacent) {
        const PartialVector lower{2 * first, std::min(2 * count, kLanes)};
        const PartialVector upper{2 * first + lower.count, 2 * count - lower.count};
        const Floats low = lower.load(row + head);
        const Floats high = upper.load(row + head);
        const auto [x, y] = rotate(hn::ConcatEven(kF32, high, low), hn::ConcatOdd(kF32, high, low));
        lower.store(hn::InterleaveWholeLower(kF32, x, y), row + head);
        upper.store(hn::InterleaveWholeUpper(kF32, x, y), row + head);
      } else {
        const PartialVector v{first, count};
        const auto [x, y] = rotate(v.load(row + head), v.load(row + head + rope.pairs));
        v.store(x, row + head);
        v.store(y, row + head + rope.pairs);
      }
    }
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(rotate_row);

void CpuDevice::rope(Rows x, const Rope& rope, SequenceBatch sequences) {
  for_each_row(x, sequences, [&](const SequenceRows& sequence, size_t token) {
    const size_t position = sequence.position + (token - sequence.first_row) * rope.step;
    HWY_DYNAMIC_DISPATCH(rotate_row)(x.row(token), x.width, rope, position);
  });
}

}  // namespace spillway::cpu
#endif
