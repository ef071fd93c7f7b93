#include "models/layers/feed_forward.h"

namespace spillway {

FeedForward::Spec FeedForward::Spec::dense(const Config& config, const Name& layer) {
  return {.prefix = layer + Name{"mlp.", "ffn_"},
          .width = config.size({"intermediate_size", "feed_forward_length"})};
}

FeedForward::FeedForward(BuildContext& build, const Spec& spec)
    : limit_(spec.limit),
      gate_proj_(build.weights,
                 spec.prefix + Name{spec.projections.gate, "gate" + spec.gguf_suffix}, spec.width,
                 build.shape.hidden),
      up_proj_(build.weights, spec.prefix + Name{spec.projections.up, "up" + spec.gguf_suffix},
               spec.width, build.shape.hidden),
      down_proj_(build.weights,
                 spec.prefix + Name{spec.projections.down, "down" + spec.gguf_suffix},
                 build.shape.hidden, spec.width) {
  if (spec.output_gate) {
    output_gate_.emplace(
        Linear::precise(build.weights, *spec.output_gate + ".weight", 1, build.shape.hidden));
  }
  Scratch scratch(build.shape);
  gates_ = scratch.add(spec.width);
  hidden_ = scratch.add(spec.width);
  output_gates_ = scratch.add(1);
}

std::optional<ExpertWeights> FeedForward::as_expert() const {
  if (gate_proj_.has_bias() || up_proj_.has_bias() || down_proj_.has_bias()) return std::nullopt;
  return ExpertWeights{gate_proj_.matrix(), up_proj_.matrix(), down_proj_.matrix(), limit_};
}

void FeedForward::forward_tile(const Tile& tile, Rows x, Rows y) const {
  Device& device = tile.device;
  const Rows gates = gates_.in(tile);
  const Rows hidden = hidden_.in(tile);

  Linear::apply_all(device, x, gate_proj_.into(gates), up_proj_.into(hidden));
  if (limit_ != kNoLimit) {
    device.clamp(gates, -kNoLimit, limit_);
    device.clamp(hidden, -limit_, limit_);
  }
  device.gate(hidden, gates, Activation::kSilu);
  down_proj_.apply(device, hidden, y);
  if (output_gate_) {
    output_gate_->apply(device, x, output_gates_.in(tile));
    device.gate(y, output_gates_.in(tile), Activation::kSigmoid);
  }
}

}  // namespace spillway
