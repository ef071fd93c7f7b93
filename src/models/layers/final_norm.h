#pragma once

#include <optional>

#include "models/layers/hyper_connection.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// Turns the residual into what the head reads, which it leaves in the pass's input.
struct FinalNorm {
  RmsNorm norm;
  std::optional<HyperConnection> streams;  // merges them, if the residual has several

  void apply(const ForwardContext& pass) const {
    if (streams) {
      streams->merge(pass);
      norm.apply(pass.device, pass.input, pass.input);
    } else {
      pass.normalize_residual(norm.loaded());
    }
  }
};

}  // namespace spillway
