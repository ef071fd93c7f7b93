#pragma once

#include <string>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "models/network.h"
#include "models/step.h"

namespace spillway {

// A checkpoint as something to run. Constructing it reads only headers, and tells all that a memory
// plan needs.
class Model {
 public:
  Model(const Checkpoint& checkpoint, Device& device);

  const std::string& family() const { return config_.family(); }
  size_t context() const { return network_.context; }
  const StepShape& shape() const { return shape_; }
  const StateLayout& state() const { return state_; }
  const ExpertCatalog& experts() const { return experts_; }
  uint64_t resident_bytes() const { return weights_.bytes(); }

  // Reads the resident weights: all but the routed experts and the embedding table.
  void load(ReadMethod method, const Progress& progress) {
    weights_.load(device_, method, progress);
  }

  // Each sequence must have reserved room for its tokens. Returns false if cancelled.
  bool run(const Step& step, Workspace& workspace, ExpertPool& experts) const;

 private:
  Network build();
  void produce_outputs(const Step& step, const Pass& pass, Workspace& workspace) const;

  Device& device_;
  Config config_;
  Weights weights_;
  StateLayout state_;
  ExpertCatalog experts_;
  StepShape shape_;
  Network network_;
};

}  // namespace spillway
