#pragma once

#include <cstddef>

#include "models/layers/sublayer.h"

namespace spillway {

class RmsNorm {
 public:
  // Multiplies by (offset + the stored weight) * factor, which is worked out in F32.
  struct Style {
    float epsilon = 0;
    float offset = 0;
    float factor = 1;
  };

  RmsNorm(Weights& weights, const Name& module, size_t width, Style style)
      : epsilon_(style.epsilon),
        weight_(weights.vector(module + ".weight", width, [style](std::span<float> values) {
          for (float& value : values) value = (style.offset + value) * style.factor;
        })) {}

  Norm loaded() const { return {weight_.data, epsilon_}; }
  void apply(Device& device, Rows x, Rows out) const {
    device.rms_norm(x, weight_.data, epsilon_, out);
  }

 private:
  float epsilon_;
  const Vector& weight_;
};

}  // namespace spillway
