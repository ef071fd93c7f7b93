#include "experts/use_recorder.h"

#include <algorithm>
#include <utility>

namespace spillway {

UseRecorder::UseRecorder(const ExpertCatalog& catalog, Usage usage)
    : catalog_(catalog),
      usage_(std::move(usage)),
      policy_(usage_),
      uses_(catalog.experts_per_layer()),
      no_uses_(uses_) {}

size_t UseRecorder::note(size_t layer, std::span<const Route> routes, size_t rows) {
  record();
  note_ = {layer, rows};
  size_t used = 0;
  for (const Route& route : routes) {
    if (uses_[route.expert] == 0) ++used;
    uses_[route.expert] += 1;
  }
  return used;
}

void UseRecorder::record() {
  const std::optional<Note> note = std::exchange(note_, {});
  if (!note) return;
  if (note->layer == 0) {
    // The usage rates of a draft head's experts must decay in the batches that skip it.
    for (size_t skipped = last_recorded_ + 1; skipped < catalog_.layers(); ++skipped) {
      if (skipped >= catalog_.main_layers()) record_shares(skipped, no_uses_);
    }
  }
  for (float& uses : uses_) uses /= static_cast<float>(note->rows);
  record_shares(note->layer, uses_);
  std::ranges::fill(uses_, 0.0F);
}

void UseRecorder::record_shares(size_t layer, std::span<const float> shares) {
  policy_.record(layer, shares);
  usage_.record(layer, shares);
  last_recorded_ = layer;
}

}  // namespace spillway
