#pragma once

#include <deque>
#include <span>
#include <string>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "models/stage.h"

namespace spillway {

// A checkpoint as something to run. Constructing it reads only headers, and tells all that a memory
// plan needs.
class Model {
 public:
  // The first `cpu_layers` are a stage on `cpu`. The others and the head are one on `main`, and
  // with `draft_head` so is that, if the checkpoint has one.
  Model(const Checkpoint& checkpoint, Device& main, Device& cpu, size_t cpu_layers,
        WeightOptions options = {}, bool draft_head = false, KvType kv = KvType::kFloat);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const std::string& family() const { return config_.family(); }
  size_t layers() const { return main_stage().network.layers; }
  size_t context() const { return main_stage().network.context; }
  size_t vocabulary() const { return main_stage().shape.vocabulary; }
  size_t routes_per_token() const;  // in each routed layer
  // The width of the hidden state that the draft head starts from, or 0 without a draft head.
  size_t draft_state_size() const;
  const ExpertCatalog& experts() const { return experts_; }
  const std::deque<Stage>& stages() const { return stages_; }
  const Stage& main_stage() const { return stages_.back(); }

  // Reads the resident weights: all but the routed experts and the embedding table.
  void load(ReadMethod method, size_t threads, const Progress& progress);

 private:
  const Checkpoint& checkpoint_;
  Config config_;
  ExpertCatalog experts_;
  std::deque<Stage> stages_;
};

}  // namespace spillway
