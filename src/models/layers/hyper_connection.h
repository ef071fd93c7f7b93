#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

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
  HyperConnection(Blueprint& plan, const Name& module, const Spec& spec, size_t weights);

  // Leaves the weighted sum of the streams in the pass's input.
  void merge(const Pass& pass) const;
  // After merge(). Mixes the streams, and adds the pass's output to them.
  void spread(const Pass& pass) const;

 private:
  Spec spec_;
  size_t weights_;
  Linear logits_;
  const Vector& scales_;
  const Vector& bases_;
  Temporary normalized_;
};

// residual = spread(layer(norm(merge(residual))))
class HyperConnectedBlock final : public Block {
 public:
  HyperConnectedBlock(const HyperConnection& connection, RmsNorm norm, std::unique_ptr<Layer> layer)
      : connection_(connection), norm_(norm), layer_(std::move(layer)) {}

  void anticipate(const Pass& pass) const override { layer_->anticipate(pass); }

  void look_ahead(const Pass& pass) const override {
    layer_->look_ahead(pass, [&] { return input(pass); });
  }

  void forward(const Pass& pass) const override {
    layer_->forward(pass, input(pass), pass.output);
    connection_.spread(pass);
  }

  void remember(const Pass& pass) const override { layer_->remember(pass, input(pass)); }

 private:
  Rows input(const Pass& pass) const {
    connection_.merge(pass);
    norm_.apply(pass.device, pass.input, pass.input);
    return pass.input;
  }

  HyperConnection connection_;
  RmsNorm norm_;
  std::unique_ptr<Layer> layer_;
};

}  // namespace spillway
