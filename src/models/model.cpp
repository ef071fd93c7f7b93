#include "models/model.h"

#include <algorithm>

namespace spillway {

Model::Model(const Checkpoint& checkpoint, Device& main, Device& cpu, size_t cpu_layers,
             WeightOptions options, bool draft_head, KvType kv)
    : checkpoint_(checkpoint), config_(checkpoint) {
  const auto add_stage = [&](LayerRange layers, Device& device) {
    stages_.emplace_back(checkpoint, config_, stages_.size(), layers, device, experts_, options,
                         kv);
  };
  if (cpu_layers > 0) add_stage({0, cpu_layers}, cpu);
  add_stage({.first = cpu_layers, .draft_head = draft_head}, main);

  TensorUsage usage;
  for (Stage& stage : stages_) usage.merge(stage.weights.take_usage());
  usage.check_complete(checkpoint);
}

size_t Model::routes_per_token() const {
  return std::max(stages_.front().shape.routes, stages_.back().shape.routes);
}

size_t Model::draft_state_size() const {
  const Stage& stage = main_stage();
  return stage.network.draft_head ? stage.shape.streams * stage.shape.hidden : 0;
}

void Model::load(ReadMethod method, size_t threads, const Progress& progress) {
  uint64_t total = 0;
  for (const Stage& stage : stages_) total += stage.weights.bytes();
  uint64_t before = 0;
  for (Stage& stage : stages_) {
    stage.weights.load(stage.device, method, threads, [&](uint64_t done, uint64_t /*of_stage*/) {
      if (progress) progress(before + done, total);
    });
    before += stage.weights.bytes();
  }
  checkpoint_.check_unchanged();
}

}  // namespace spillway
