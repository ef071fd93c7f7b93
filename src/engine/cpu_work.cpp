#include "engine/cpu_work.h"

#include <algorithm>

namespace spillway {

std::vector<MatrixWork> cpu_work(const Setup& setup) {
  const Model& model = *setup.model;
  std::vector<MatrixWork> work;
  const auto add = [&](const MatrixFormat& format, double times) {
    const auto encoding_of = [](const MatrixWork& part) { return part.example.encoding; };
    auto part = std::ranges::find(work, format.encoding, encoding_of);
    if (part == work.end()) part = work.insert(part, {format});
    part->bytes += times * static_cast<double>(MatrixParts::sizes_of(format).sum());
    if (format.rows == model.vocabulary()) return;
    part->flops += 2 * times * static_cast<double>(format.rows * format.cols);
  };

  for (const Stage& stage : model.stages()) {
    if (setup.vram && &stage == &model.main_stage()) break;
    for (const MatrixFormat& format : stage.weights.formats()) add(format, 1);
  }
  const ExpertCatalog& experts = model.experts();
  const size_t layers = setup.vram ? model.main_stage().first_routed_layer : experts.main_layers();
  for (size_t layer = 0; layer < layers; ++layer) {
    const StoredExpert& expert = experts[experts.id(layer, 0)];
    for (const StoredMatrix* matrix : {&expert.gate, &expert.up, &expert.down}) {
      add(matrix->format, static_cast<double>(model.routes_per_token()));
    }
  }
  return work;
}

}  // namespace spillway
