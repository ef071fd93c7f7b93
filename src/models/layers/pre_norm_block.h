#pragma once

#include <memory>
#include <utility>

#include "models/layers/block.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// residual += factor * layer(norm(residual))
class PreNormBlock final : public Block {
 public:
  PreNormBlock(RmsNorm norm, std::unique_ptr<Sublayer> layer, float factor)
      : Block(std::move(layer)), norm_(norm), factor_(factor) {}

 protected:
  Rows read_residual(const ForwardContext& pass) const override {
    pass.normalize_residual(norm_.loaded());
    return pass.input;
  }
  void update_residual(const ForwardContext& pass) const override { pass.unadded = factor_; }

 private:
  RmsNorm norm_;
  float factor_;
};

}  // namespace spillway
