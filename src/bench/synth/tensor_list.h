#pragma once

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "bench/synth/storage.h"
#include "models/config.h"

namespace spillway::synth {

// The modules of a gated feed-forward.
struct Projections {
  Name gate, up, down;
};

// As transformers and llama.cpp call them.
inline Projections projections(const Name& prefix, const char* gguf_suffix = "") {
  const Name suffix{"_proj", gguf_suffix};
  return {prefix + "gate" + suffix, prefix + "up" + suffix, prefix + "down" + suffix};
}

// Collects a model's tensors under the names that one container gives them.
class TensorList {
 public:
  explicit TensorList(Container container) : container_(container) {}

  bool is_gguf() const { return container_ == Container::kGguf; }
  std::vector<RandomTensor> take() { return std::exchange(tensors_, {}); }

  RandomTensor& floats(const Name& name, std::vector<size_t> shape, Encoding encoding,
                       Distribution values) {
    return tensors_.emplace_back(name.in(container_), std::move(shape), encoding, values);
  }
  void norm(const Name& module, size_t size, Encoding encoding, float mean = 1) {
    floats(module + ".weight", {size}, encoding, {mean, 0.05F});
  }
  // As in trained models, the bias has a large offset and a tiny spread.
  void router_bias(const Name& name, size_t experts) {
    floats(name, {experts}, Encoding::kF32, {7, 0.01F});
  }

  // Keeps an output as large as the input.
  static float unit_gain(size_t inputs) { return 1 / std::sqrt(static_cast<float>(inputs)); }

  void matrix(const Name& module, const std::vector<size_t>& shape, Storage storage,
              Holes hole_from = Holes::kMatrices) {
    add_matrix(tensors_, module.in(container_), shape, storage, unit_gain(shape.back()), hole_from);
  }
  // Large, so that the token still shows in the last layer's residual, and routing stays varied.
  void embedding(const Name& module, size_t tokens, size_t hidden, Storage storage) {
    add_matrix(tensors_, module.in(container_), {tokens, hidden}, storage, 4);
  }

  struct FeedForward {
    size_t hidden, width;
    Storage up, down;
  };

  void feed_forward(const Projections& names, const FeedForward& sizes) {
    stack(names, sizes, {}, Holes::kMatrices);
  }
  // A GGUF stacks them in three tensors. Otherwise each has its own, which `names_of` gives.
  void experts(size_t count, const FeedForward& sizes, const auto& names_of) {
    if (is_gguf()) {
      stack(names_of(0), sizes, {count}, Holes::kExperts);
    } else {
      for (size_t i = 0; i < count; ++i) stack(names_of(i), sizes, {}, Holes::kExperts);
    }
  }

 private:
  void stack(const Projections& names, const FeedForward& sizes, const std::vector<size_t>& outer,
             Holes hole_from) {
    const auto add = [&](const Name& module, size_t rows, size_t cols, Storage storage) {
      std::vector<size_t> shape = outer;
      shape.insert(shape.end(), {rows, cols});
      matrix(module, shape, storage, hole_from);
    };
    add(names.gate, sizes.width, sizes.hidden, sizes.up);
    add(names.up, sizes.width, sizes.hidden, sizes.up);
    add(names.down, sizes.hidden, sizes.width, sizes.down);
  }

  Container container_;
  std::vector<RandomTensor> tensors_;
};

}  // namespace spillway::synth
