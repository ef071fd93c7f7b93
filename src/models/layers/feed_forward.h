#pragma once

#include <optional>

#include "models/layers/linear.h"

namespace spillway {

// down(silu(gate(x)) * up(x)), for every token: a dense model's MLP, or a shared expert.
class FeedForward final : public TiledLayer {
 public:
  struct Spec {
    Name prefix;  // a projection is named prefix + "gate" + suffix
    Name suffix;
    size_t width = 0;
    std::optional<Name> output_gate;  // a single row, whose sigmoid scales the result

    // The MLP of a dense layer.
    static Spec dense(const Config& config, const Name& layer);
  };

  FeedForward(Blueprint& plan, const Spec& spec);

  void forward_tile(const Tile& tile, Rows x, Rows y) const override;

 private:
  Linear gate_proj_;
  Linear up_proj_;
  Linear down_proj_;
  std::optional<Linear> output_gate_;
  Temporary gates_;
  Temporary hidden_;
  Temporary output_gates_;
};

}  // namespace spillway
