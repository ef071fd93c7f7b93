#include "models/forward_pass.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "models/drafting.h"

namespace spillway {
namespace {

void produce_outputs(const ForwardBatch& batch, const ForwardContext& pass, Workspace& workspace,
                     const Network::Head& head) {
  Device& device = pass.device;
  head.norm.apply(pass);

  // The wanted rows of all items are gathered, so that they share the passes over the head.
  size_t wanted = 0;
  size_t end_row = 0;
  for (const BatchItem& item : batch.items) {
    end_row += item.tokens.size();
    device.copy(pass.input.row(end_row - item.outputs), pass.output.row(wanted),
                item.outputs * pass.input.width * sizeof(float));
    wanted += item.outputs;
  }

  const Rows logits = workspace.logits();
  const std::span<float> host_logits = workspace.host_row(logits.width);
  size_t row = 0;
  for (size_t index = 0; index < batch.items.size(); ++index) {
    const size_t tokens = batch.items[index].tokens.size();
    for (size_t token = tokens - batch.items[index].outputs; token < tokens; ++token, ++row) {
      if (row % logits.count == 0) {
        const size_t rows = std::min(logits.count, wanted - row);
        head.linear.apply(device, pass.output.slice(row, rows), logits.slice(0, rows));
      }
      const auto [count, ids] = batch.items[index].needed;
      const size_t end = std::min(ids, logits.width);
      std::ranges::fill(host_logits.subspan(end), -INFINITY);
      device.download_top_k(logits.row(row % logits.count), count, host_logits.first(end),
                            [&] { pass.experts.settle(); });
      batch.on_logits(index, token, host_logits);
    }
  }
}

// The first row whose logits are wanted, or else the last row.
size_t first_output_row(const ForwardBatch& batch) {
  size_t rows = 0;
  for (const BatchItem& item : batch.items) {
    rows += item.tokens.size();
    if (item.outputs > 0) return rows - item.outputs;
  }
  return rows - 1;
}

// Runs a feed-forward block on the rows from `first` on. It has no state, and so needs no segments.
void forward_from(const Block& block, const ForwardContext& pass, size_t first) {
  const size_t count = pass.tokens.size() - first;
  std::vector<Tile> tiles;
  for (const Tile& tile : pass.tiles) {
    if (tile.first_row >= count) break;
    tiles.push_back({tile.device,
                     tile.first_row,
                     std::min(tile.rows, count - tile.first_row),
                     {},
                     tile.scratch});
  }
  ForwardContext tail = pass;
  tail.tokens = pass.tokens.subspan(first);
  tail.tiles = tiles;
  for (Rows* rows : {&tail.residual, &tail.carried, &tail.input, &tail.output}) {
    *rows = rows->slice(first, count);
  }
  block.forward(tail);
  pass.unadded = tail.unadded;
}

}  // namespace

ForwardPass::ForwardPass(const Model& model, const ForwardBatch& batch,
                         std::span<Workspace> workspaces, ExpertPool& experts)
    : model_(model),
      batch_(batch),
      workspaces_(workspaces),
      lease_(workspaces.front().lease()),
      experts_(experts) {
  model.checkpoint().check_unchanged();
  for (const Stage& stage : model.stages()) parts_ += stage.network.blocks.size();
  begin_stage();
}

void ForwardPass::begin_stage() {
  const ForwardContext& pass = passes_.emplace_back(workspaces_[stage_].begin(batch_, experts_));
  for (const auto& block : network().blocks) block->prefetch_known(pass);
  if (stage_ == 0) {
    network().embedding.look_up(pass.tokens, workspaces_[stage_], pass.residual);
  } else {
    passes_[stage_ - 1].complete_residual();
    pass.device.upload(std::as_bytes(passes_[stage_ - 1].lasting()), pass.lasting().data());
  }
}

ModelPart ForwardPass::advance() {
  while (block_ == network().blocks.size() && stage_ + 1 < model_.stages().size()) {
    ++stage_;
    block_ = 0;
    begin_stage();
  }
  ++parts_done_;
  const auto& blocks = network().blocks;
  if (block_ == blocks.size()) {
    finish();
    return ModelPart::kHead;
  }
  const bool is_last = block_ + 1 == blocks.size();
  if (!is_last) blocks[block_ + 1]->prefetch_predicted(passes_.back());
  // Only the head reads the last block's result, unless a draft head or a trace wants every row.
  if (is_last && network().head && !network().draft_head && !batch_.on_routes &&
      !batch_.force_routes) {
    forward_from(*blocks[block_], passes_.back(), first_output_row(batch_));
  } else {
    blocks[block_]->forward(passes_.back());
  }
  return block_++ % 2 == 0 ? ModelPart::kMixer : ModelPart::kFeedForward;
}

void ForwardPass::finish() {
  model_.checkpoint().check_unchanged();
  const Network& last = network();
  if (last.head) produce_outputs(batch_, passes_.back(), workspaces_.back(), *last.head);
  experts_.settle();
  update_draft_head(last, batch_, passes_.back(), workspaces_.back());
  for (const BatchItem& item : batch_.items) {
    if (item.branch) item.sequence->go_back(item.branch->length);
    for (const auto& [tokens, snapshot] : item.snapshots) {
      snapshot->share_pages(*item.sequence, item.sequence->length() + tokens);
    }
    item.sequence->commit(item.tokens.size());
  }
  lease_.reset();
}

}  // namespace spillway
