#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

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

  // A module in which a checkpoint may have stacked the rows of several layers of one input.
  struct Fused {
    Name module;
    size_t outputs;  // of them all
    size_t first;    // of this layer's rows
  };

  Linear(Weights& weights, const Name& module, size_t outputs, size_t inputs)
      : matrix_(weights.matrix(module + ".weight", outputs, inputs)),
        bias_(weights.contains(module + ".bias") ? &weights.vector(module + ".bias", outputs)
                                                 : nullptr) {}

  Linear(Weights& weights, const Name& module, size_t outputs, size_t inputs, const Fused& fused)
      : matrix_(weights.matrix(module + ".weight", excerpt(weights, fused, outputs, inputs))) {
    if (weights.contains(module + ".bias")) {
      bias_ = &weights.vector(module + ".bias", outputs);
    } else if (weights.contains(fused.module + ".bias")) {
      bias_ = &weights.vector(fused.module + ".bias", fused.outputs);
      bias_first_ = fused.first;
    }
  }

  // A matrix alone that steers the model, and so keeps its precision and meets F32 inputs.
  static Linear precise(Weights& weights, const Name& tensor, size_t outputs, size_t inputs) {
    return Linear(weights.matrix(tensor, outputs, inputs, Weights::Precision::kOwn));
  }

  static Linear precise(Weights& weights, const Name& tensor, size_t outputs, size_t inputs,
                        const Fused& fused) {
    return Linear(
        weights.matrix(tensor, excerpt(weights, fused, outputs, inputs), Weights::Precision::kOwn));
  }

  static Linear output_head(Weights& weights, const Name& module, size_t outputs, size_t inputs) {
    Linear head(weights, module, outputs, inputs);
    head.makes_logits_ = true;
    return head;
  }

  void apply(Device& device, Rows x, Rows out) const { apply_all(device, x, Into{*this, out}); }

  // Several layers of one input, in one operation.
  template <typename... Targets>
  static void apply_all(Device& device, Rows x, const Targets&... targets) {
    device.linear(x, std::array{targets.linear.projection(targets.out)...});
    (targets.linear.add_bias(device, targets.out), ...);
  }

  // A run of the layer's outputs. It must lie within a block of the matrix's scales, or start one.
  struct Outputs {
    size_t first;
    Rows out;
  };

  // For drafts, which need no precise logits.
  void apply_to_some(Device& device, Rows x, std::span<const Outputs> runs) const {
    std::vector<Matrix> parts(runs.size(), matrix_);
    std::vector<Projection> projections;
    for (size_t i = 0; i < runs.size(); ++i) {
      parts[i].format.rows = runs[i].out.width;
      parts[i].codes = matrix_.row_codes(runs[i].first);
      if (matrix_.format.has_grid()) parts[i].scales = matrix_.row_scales(runs[i].first);
      projections.push_back({&parts[i], runs[i].out, precise_});
    }
    device.linear(x, projections);
    for (const auto& [first, out] : runs) add_bias(device, out, first);
  }

  Into into(Rows out) const { return {*this, out}; }
  const Matrix& matrix() const { return matrix_; }
  bool has_bias() const { return bias_ != nullptr; }

 private:
  explicit Linear(const Matrix& matrix) : matrix_(matrix), precise_(true) {}

  // It has no source if nothing is fused, so that an error names the layer's own tensor.
  static Weights::Excerpt excerpt(const Weights& weights, const Fused& fused, size_t outputs,
                                  size_t inputs) {
    const Name whole = fused.module + ".weight";
    return {weights.contains(whole) ? whole : Name{},
            fused.outputs,
            inputs,
            1,
            fused.first,
            outputs,
            false};
  }

  Projection projection(Rows out) const { return {&matrix_, out, precise_, makes_logits_}; }

  void add_bias(Device& device, Rows out, size_t first = 0) const {
    if (bias_) device.add(out, {bias_->data + bias_first_ + first, out.count, out.width, 0}, 1);
  }

  const Matrix& matrix_;
  const Vector* bias_ = nullptr;
  size_t bias_first_ = 0;
  bool precise_ = false;
  bool makes_logits_ = false;
};

}  // namespace spillway
