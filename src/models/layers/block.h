#pragma once

#include <memory>
#include <utility>

#include "models/layers/layer.h"

namespace spillway {

// A layer in its place on the residual. Kinds of block differ in how the two are connected.
class Block {
 public:
  explicit Block(std::unique_ptr<Layer> layer) : layer_(std::move(layer)) {}
  virtual ~Block() = default;

  // As Layer's functions of these names.
  void prefetch_known(const Pass& pass) const { layer_->prefetch_known(pass); }
  void prefetch_predicted(const Pass& pass) const {
    layer_->prefetch_predicted(pass, [&] { return read_residual(pass); });
  }
  void forward(const Pass& pass) const {
    layer_->forward(pass, read_residual(pass), pass.output);
    update_residual(pass);
  }
  void remember(const Pass& pass) const { layer_->remember(pass, read_residual(pass)); }

 protected:
  // Computes what the layer reads.
  virtual Rows read_residual(const Pass& pass) const = 0;
  // With the layer's result, which is in the pass's output.
  virtual void update_residual(const Pass& pass) const = 0;

 private:
  std::unique_ptr<Layer> layer_;
};

}  // namespace spillway
