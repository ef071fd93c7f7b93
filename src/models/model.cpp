#include "models/model.h"

#include <algorithm>

namespace spillway {
namespace {

void produce_outputs(const Step& step, const Pass& pass, Workspace& workspace,
                     const Network::Head& head) {
  Device& device = pass.device;
  if (head.streams) head.streams->merge(pass);
  head.norm.apply(device, head.streams ? pass.input : pass.residual, pass.input);

  // The wanted rows of all items are gathered, so that they share the passes over the head.
  size_t wanted = 0;
  size_t end_row = 0;
  for (const StepItem& item : step.items) {
    if (!item.hidden.empty()) {
      device.download(pass.input.row(end_row), std::as_writable_bytes(item.hidden));
    }
    end_row += item.tokens.size();
    device.copy(pass.input.row(end_row - item.outputs), pass.output.row(wanted),
                item.outputs * pass.input.width * sizeof(float));
    wanted += item.outputs;
  }

  const Rows logits = workspace.logits();
  const std::span<float> host_logits = workspace.host_row(logits.width);
  size_t row = 0;
  for (size_t index = 0; index < step.items.size(); ++index) {
    const size_t tokens = step.items[index].tokens.size();
    for (size_t token = tokens - step.items[index].outputs; token < tokens; ++token, ++row) {
      if (row % logits.count == 0) {
        const size_t rows = std::min(logits.count, wanted - row);
        head.linear.apply(device, pass.output.slice(row, rows), logits.slice(0, rows));
      }
      device.download(logits.row(row % logits.count), std::as_writable_bytes(host_logits));
      step.on_logits(index, token, host_logits);
    }
  }
}

}  // namespace

Model::Model(const Checkpoint& checkpoint, Device& main, Device& cpu, size_t cpu_layers,
             WeightOptions options)
    : config_(checkpoint) {
  const auto add_stage = [&](LayerRange layers, Device& device) {
    stages_.emplace_back(checkpoint, config_, stages_.size(), layers, device, experts_, options);
  };
  if (cpu_layers > 0) add_stage({0, cpu_layers}, cpu);
  add_stage({cpu_layers}, main);
}

size_t Model::routes_per_token() const {
  return std::max(stages_.front().shape.routes, stages_.back().shape.routes);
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
}

bool Model::run(const Step& step, std::span<Workspace> workspaces, ExpertPool& experts,
                FunctionRef<void()> between_blocks) const {
  double blocks = 0;
  for (const Stage& stage : stages_) blocks += static_cast<double>(stage.network.blocks.size());
  double done = 0;
  std::span<const float> lasting;  // as the CPU's stage leaves it
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Network& network = stages_[i].network;
    const Pass pass = workspaces[i].begin(step, experts);
    for (const auto& block : network.blocks) block->anticipate(pass);
    if (i == 0) {
      network.embedding.look_up(pass, workspaces[i]);
    } else {
      pass.device.upload(std::as_bytes(lasting), pass.lasting().data());
    }
    for (const auto& block : network.blocks) {
      if (step.keep_going && !step.keep_going(done++ / blocks)) return false;
      block->forward(pass);
      between_blocks();
    }
    lasting = pass.lasting();
    if (network.head) produce_outputs(step, pass, workspaces[i], *network.head);
  }

  for (const StepItem& item : step.items) {
    for (const auto& [tokens, snapshot] : item.snapshots) {
      snapshot->share_pages(*item.sequence, item.sequence->length() + tokens);
    }
    item.sequence->commit(item.tokens.size());
  }
  return true;
}

}  // namespace spillway
