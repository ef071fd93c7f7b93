#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "models/forward_batch.h"
#include "models/model.h"

namespace spillway {

// What a forward pass spends its time on. A mixer is attention or a recurrent layer.
enum class ModelPart : uint8_t { kMixer, kFeedForward, kHead };

// A batch on its way through a model. The caller advances it a block at a time, and may run other
// passes in between, on other sequences and workspaces.
//
// Destroying an unfinished pass cancels it. After that, or after an exception, no sequence has
// grown, but the recurrent state of its sequences and snapshots is undefined.
class ForwardPass {
 public:
  // There is a workspace for each stage, and each sequence must have reserved room for its tokens.
  // Every argument must outlive the pass.
  ForwardPass(const Model& model, const ForwardBatch& batch, std::span<Workspace> workspaces,
              ExpertPool& experts);

  // Runs the next block, or at last the head, which delivers the logits. Returns which it ran, or
  // on a GPU queued. Throws ModelChanged before it delivers anything from an overwritten file.
  ModelPart advance();

  bool done() const { return parts_done_ == parts_; }
  double progress() const { return static_cast<double>(parts_done_) / static_cast<double>(parts_); }

 private:
  const Network& network() const { return model_.stages()[stage_].network; }
  void begin_stage();
  void finish();

  const Model& model_;
  const ForwardBatch& batch_;
  std::span<Workspace> workspaces_;
  Workspace::Lease lease_;
  ExpertPool& experts_;
  size_t parts_ = 1;  // the blocks and the head
  size_t parts_done_ = 0;
  size_t stage_ = 0;
  size_t block_ = 0;                    // the next, within the stage
  std::vector<ForwardContext> passes_;  // one for each stage that has begun
};

}  // namespace spillway
