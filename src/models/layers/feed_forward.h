#pragma once

#include <optional>
#include <string>

#include "models/layers/linear.h"

namespace spillway {

// What safetensors call the three matrices of an MLP.
struct ProjectionNames {
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

// What an expert computes, for every token: a dense model's MLP, or a shared expert.
class FeedForward final : public TiledSublayer {
 public:
  struct Spec {
    Name prefix;
    ProjectionNames projections;
    std::string gguf_suffix;  // there, a projection is named prefix + "gate" + this
    size_t width = 0;
    float limit = kNoLimit;
    std::optional<Name> output_gate;  // a single row, whose sigmoid scales the result

    // The MLP of a dense layer.
    static Spec dense(const Config& config, const Name& layer);
  };

  FeedForward(BuildContext& build, const Spec& spec);

  void forward_tile(const Tile& tile, Rows x, Rows y) const override;

  // Its matrices, if they and the output gate are all that it has.
  std::optional<ExpertWeights> as_expert() const;
  const std::optional<Linear>& output_gate() const { return output_gate_; }

 private:
  float limit_;
  Linear gate_proj_;
  Linear up_proj_;
  Linear down_proj_;
  std::optional<Linear> output_gate_;
  Temporary gates_;
  Temporary hidden_;
  Temporary output_gates_;
};

}  // namespace spillway
