#pragma once

#include <array>
#include <cstddef>

#include "models/layers/sublayer.h"

namespace spillway {

// A matrix, and its bias if the checkpoint has one.
class Linear {
 public:
  // One linear layer and where its result goes.
  struct Into {
    const Linear& linear;
    Rows out;
  };

  Linear(Weights& weights, const Name& module, size_t outputs, size_t inputs)
      : matrix_(weights.matrix(module + ".weight", outputs, inputs)),
        bias_(weights.contains(module + ".bias") ? &weights.vector(module + ".bias", outputs)
                                                 : nullptr) {}

  // A matrix alone that steers the model, and so keeps its precision and meets F32 inputs.
  static Linear precise(Weights& weights, const Name& tensor, size_t outputs, size_t inputs) {
    return Linear(weights.matrix(tensor, outputs, inputs, Weights::Precision::kOwn));
  }

  void apply(Device& device, Rows x, Rows out) const { apply_all(device, x, Into{*this, out}); }

  // Several layers of one input, in one operation.
  template <typename... Targets>
  static void apply_all(Device& device, Rows x, const Targets&... targets) {
    device.linear(x, std::array{targets.linear.projection(targets.out)...});
    (targets.linear.add_bias(device, targets.out), ...);
  }

  Into into(Rows out) const { return {*this, out}; }

 private:
  explicit Linear(const Matrix& matrix) : matrix_(matrix), precise_(true) {}

  Projection projection(Rows out) const { return {&matrix_, out, precise_}; }

  void add_bias(Device& device, Rows out) const {
    if (bias_) device.add(out, {bias_->data, out.count, out.width, 0}, 1);
  }

  const Matrix& matrix_;
  const Vector* bias_ = nullptr;
  bool precise_ = false;
};

}  // namespace spillway
