#include "models/model.h"

#include <algorithm>

namespace spillway {

Model::Model(const Checkpoint& checkpoint, Device& device)
    : device_(device), config_(checkpoint), weights_(checkpoint), network_(build()) {}

Network Model::build() {
  Blueprint plan{config_, device_, weights_, state_, experts_, shape_};
  return build_network(plan);
}

bool Model::run(const Step& step, Workspace& workspace, ExpertPool& experts) const {
  const Pass pass = workspace.begin(step, experts);
  network_.embedding.look_up(pass, workspace);
  const auto& blocks = network_.blocks;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const double done = static_cast<double>(i) / static_cast<double>(blocks.size());
    if (step.keep_going && !step.keep_going(done)) return false;
    blocks[i]->forward(pass);
  }
  produce_outputs(step, pass, workspace);

  for (const StepItem& item : step.items) {
    for (const auto& [tokens, snapshot] : item.snapshots) {
      snapshot->share_pages(*item.sequence, item.sequence->length() + tokens);
    }
    item.sequence->commit(item.tokens.size());
  }
  return true;
}

void Model::produce_outputs(const Step& step, const Pass& pass, Workspace& workspace) const {
  network_.final_norm.apply(device_, pass.residual, pass.input);

  // The wanted rows of all items are gathered, so that they share the passes over the head.
  size_t wanted = 0;
  size_t end_row = 0;
  for (const StepItem& item : step.items) {
    if (!item.hidden.empty()) {
      device_.download(pass.input.row(end_row), std::as_writable_bytes(item.hidden));
    }
    end_row += item.tokens.size();
    device_.copy(pass.input.row(end_row - item.outputs), pass.output.row(wanted),
                 item.outputs * shape_.hidden * sizeof(float));
    wanted += item.outputs;
  }

  const Rows logits = workspace.logits();
  const std::span<float> host_logits = workspace.host_row(logits.width);
  size_t row = 0;
  for (size_t index = 0; index < step.items.size(); ++index) {
    const size_t tokens = step.items[index].tokens.size();
    for (size_t token = tokens - step.items[index].outputs; token < tokens; ++token, ++row) {
      if (row % logits.count == 0) {
        const size_t count = std::min(logits.count, wanted - row);
        network_.head.apply(device_, pass.output.slice(row, count), logits.slice(0, count));
      }
      device_.download(logits.row(row % logits.count), std::as_writable_bytes(host_logits));
      step.on_logits(index, token, host_logits);
    }
  }
}

}  // namespace spillway
