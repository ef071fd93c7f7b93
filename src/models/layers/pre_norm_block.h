#pragma once

#include <memory>
#include <utility>

#include "models/layers/rms_norm.h"

namespace spillway {

// residual += factor * layer(norm(residual))
class PreNormBlock final : public Block {
 public:
  PreNormBlock(RmsNorm norm, std::unique_ptr<Layer> layer, float factor)
      : norm_(norm), layer_(std::move(layer)), factor_(factor) {}

  void anticipate(const Pass& pass) const override { layer_->anticipate(pass); }

  void forward(const Pass& pass) const override {
    norm_.apply(pass.device, pass.residual, pass.input);
    layer_->forward(pass, pass.input, pass.output);
    pass.device.add(pass.residual, pass.output, factor_);
  }

 private:
  RmsNorm norm_;
  std::unique_ptr<Layer> layer_;
  float factor_;
};

}  // namespace spillway
