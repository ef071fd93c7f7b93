#include "engine/planning/matrix_work.h"

#include <algorithm>

namespace spillway {
namespace {

std::vector<MatrixWork> work_of(const Model& model, bool with_main_stage) {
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
    if (!with_main_stage && &stage == &model.main_stage()) break;
    for (const MatrixFormat& format : stage.weights.formats()) add(format, 1);
  }
  const ExpertCatalog& experts = model.experts();
  const size_t layers =
      with_main_stage ? experts.main_layers() : model.main_stage().first_routed_layer;
  for (size_t layer = 0; layer < layers; ++layer) {
    const StoredExpert& expert = experts[experts.id(layer, 0)];
    for (const StoredMatrix* matrix : {&expert.gate, &expert.up, &expert.down}) {
      add(matrix->format, static_cast<double>(model.routes_per_token()));
    }
  }
  return work;
}

}  // namespace

std::vector<MatrixWork> all_work(const Setup& setup) { return work_of(*setup.model, true); }

std::vector<MatrixWork> cpu_work(const Setup& setup) { return work_of(*setup.model, !setup.vram); }

}  // namespace spillway
