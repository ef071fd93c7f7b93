#pragma once

#include <memory>
#include <utility>

#include "models/layers/sublayer.h"

namespace spillway {

// A sublayer with its residual connection. Kinds of block differ in how the two are connected.
class Block {
 public:
  explicit Block(std::unique_ptr<Sublayer> layer) : layer_(std::move(layer)) {}
  virtual ~Block() = default;

  // As Sublayer's functions of these names.
  void prefetch_known(const ForwardContext& pass) const { layer_->prefetch_known(pass); }
  void prefetch_predicted(const ForwardContext& pass) const {
    layer_->prefetch_predicted(pass, [&] { return read_residual(pass); });
  }
  void forward(const ForwardContext& pass) const {
    layer_->forward(pass, read_residual(pass), pass.output);
    update_residual(pass);
  }
  void update_state(const ForwardContext& pass) const {
    layer_->update_state(pass, read_residual(pass));
  }

 protected:
  // Computes what the layer reads.
  virtual Rows read_residual(const ForwardContext& pass) const = 0;
  // With the layer's result, which is in the pass's output.
  virtual void update_residual(const ForwardContext& pass) const = 0;

 private:
  std::unique_ptr<Sublayer> layer_;
};

}  // namespace spillway
