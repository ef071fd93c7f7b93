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

  void look_ahead(const Pass& pass) const override {
    layer_->look_ahead(pass, [&] { return input(pass); });
  }

  void forward(const Pass& pass) const override {
    layer_->forward(pass, input(pass), pass.output);
    pass.device.add(pass.residual, pass.output, factor_);
  }

  void remember(const Pass& pass) const override { layer_->remember(pass, input(pass)); }

 private:
  Rows input(const Pass& pass) const {
    norm_.apply(pass.device, pass.residual, pass.input);
    return pass.input;
  }

  RmsNorm norm_;
  std::unique_ptr<Layer> layer_;
  float factor_;
};

}  // namespace spillway
