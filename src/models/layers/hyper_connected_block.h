#pragma once

#include <memory>
#include <utility>

#include "models/layers/block.h"
#include "models/layers/hyper_connection.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// residual = spread(layer(norm(merge(residual))))
class HyperConnectedBlock final : public Block {
 public:
  HyperConnectedBlock(const HyperConnection& connection, RmsNorm norm,
                      std::unique_ptr<Sublayer> layer)
      : Block(std::move(layer)), connection_(connection), norm_(norm) {}

 protected:
  Rows read_residual(const ForwardContext& pass) const override {
    connection_.merge(pass);
    norm_.apply(pass.device, pass.input, pass.input);
    return pass.input;
  }
  void update_residual(const ForwardContext& pass) const override { connection_.spread(pass); }

 private:
  HyperConnection connection_;
  RmsNorm norm_;
};

}  // namespace spillway
