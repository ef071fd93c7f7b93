#include <cmath>

#include "device/cpu/cpu_device.h"

namespace spillway::cpu {

void CpuDevice::rope(Rows x, const Rope& rope, SequenceBatch sequences) {
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  const size_t partner = adjacent ? 1 : rope.pairs;
  for_each_row(x, sequences, [&](const SequenceRows& sequence, size_t token) {
    const size_t position = sequence.position + (token - sequence.first_row) * rope.step;
    float* row = x.row(token) + rope.first;
    for (size_t pair = 0; pair < rope.pairs; ++pair) {
      // The angle is rounded to F32, as it was in training.
      const float angle = static_cast<float>(position) * rope.frequencies[pair];
      const float cos = std::cos(angle) * rope.magnitude;
      const float sin = std::sin(rope.backwards ? -angle : angle) * rope.magnitude;
      for (size_t i = adjacent ? 2 * pair : pair; rope.first + i < x.width; i += rope.head_size) {
        const float first = row[i];
        const float second = row[i + partner];
        row[i] = first * cos - second * sin;
        row[i + partner] = second * cos + first * sin;
      }
    }
  });
}

}  // namespace spillway::cpu
