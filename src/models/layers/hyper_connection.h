#pragma once

#include <cstddef>

#include "models/layers/linear.h"

namespace spillway {

// Weighs the streams of a token's residual by what they hold. device/streams.h has the rule.
class HyperConnection {
 public:
  struct Spec {
    float norm_epsilon = 0;
    float epsilon = 0;
    size_t rounds = 0;

    static Spec read(const Config& config, float norm_epsilon);
  };

  // `weights` is kStreamWeights, or kResidualStreams for one that only merges.
  HyperConnection(BuildContext& build, const Name& module, const Spec& spec, size_t weights);

  // Leaves the weighted sum of the streams in the pass's input.
  void merge(const ForwardContext& pass) const;
  // After merge(). Mixes the streams, and adds the pass's output to them.
  void spread(const ForwardContext& pass) const;

 private:
  Spec spec_;
  size_t weights_;
  Linear logits_;
  const Vector& scales_;
  const Vector& bases_;
  Temporary normalized_;
};

}  // namespace spillway
