#include "models/layers/gated_delta_net.h"

#include <cmath>
#include <vector>

#include "base/error.h"

namespace spillway {
namespace {

// Checkpoints hold [channels, taps].
Weights::Adjust taps_first(size_t taps) {
  return [taps](std::span<float> values) {
    const std::vector<float> stored(values.begin(), values.end());
    const size_t channels = stored.size() / taps;
    for (size_t i = 0; i < stored.size(); ++i) values[i % taps * channels + i / taps] = stored[i];
  };
}

// A GGUF holds the rate itself, and safetensors the logarithm of its magnitude.
Weights::Adjust to_decay_rate(const Config& config) {
  if (config.is_gguf()) return {};
  return [](std::span<float> values) {
    for (float& value : values) value = -std::exp(value);
  };
}

// llama.cpp's converter fuses these two pairs of projections in a dense model.
Linear::Fused qkv_and_z(const Name& layer, const GatedDeltaNet::Spec& spec, size_t first) {
  return {layer + Name{"", "attn_qkv_gate"}, spec.channels() + spec.shape.value_width(), first};
}

Linear::Fused b_and_a(const Name& layer, const GatedDeltaNet::Spec& spec, size_t first) {
  return {layer + Name{"", "ssm_beta_alpha"}, 2 * spec.shape.value_heads, first};
}

Name dt_bias_name(const Weights& weights, const Name& layer) {
  const Name in_ollama = layer + Name{"linear_attn.dt_bias", "ssm_dt"};
  return weights.contains(in_ollama) ? in_ollama : in_ollama + Name{"", ".bias"};
}

}  // namespace

GatedDeltaNet::Spec GatedDeltaNet::Spec::read(const Config& config, float epsilon) {
  using HeadOrder = DeltaRuleShape::HeadOrder;
  const std::string gate = config.text({"output_gate_type", ""}, "silu");
  if (gate != "silu" && gate != "swish") config.refuse(fmt::format("output_gate_type '{}'", gate));
  // Only Ollama records the order.
  const bool tiled = config.flag({"", "ssm.v_head_reordered"}, config.is_gguf());
  DeltaRuleShape shape{
      .key_heads = config.size({"linear_num_key_heads", "ssm.group_count"}),
      .value_heads = config.size({"linear_num_value_heads", "ssm.time_step_rank"}),
      .key_size = config.size({"linear_key_head_dim", "ssm.state_size"}),
      .value_size = config.size({"linear_value_head_dim", "ssm.inner_size"}),
      .order = tiled ? HeadOrder::kTiled : HeadOrder::kGrouped,
  };
  if (config.is_gguf()) shape.value_size /= shape.value_heads;
  config.check(shape.value_heads % shape.key_heads == 0 && shape.value_size > 0,
               "the linear-attention heads do not fit together");
  return {shape, config.size({"linear_conv_kernel_dim", "ssm.conv_kernel"}), epsilon};
}

GatedDeltaNet::GatedDeltaNet(BuildContext& build, const Name& layer, const Spec& spec)
    : spec_(spec),
      in_proj_qkv_(build.weights, layer + Name{"linear_attn.in_proj_qkv", "attn_qkv"},
                   spec.channels(), build.shape.hidden, qkv_and_z(layer, spec, 0)),
      in_proj_z_(build.weights, layer + Name{"linear_attn.in_proj_z", "attn_gate"},
                 spec.shape.value_width(), build.shape.hidden,
                 qkv_and_z(layer, spec, spec.channels())),
      in_proj_a_(Linear::precise(build.weights,
                                 layer + Name{"linear_attn.in_proj_a", "ssm_alpha"} + ".weight",
                                 spec.shape.value_heads, build.shape.hidden,
                                 b_and_a(layer, spec, spec.shape.value_heads))),
      in_proj_b_(Linear::precise(
          build.weights, layer + Name{"linear_attn.in_proj_b", "ssm_beta"} + ".weight",
          spec.shape.value_heads, build.shape.hidden, b_and_a(layer, spec, 0))),
      conv1d_(build.weights.vector(layer + Name{"linear_attn.conv1d.weight", "ssm_conv1d.weight"},
                                   spec.channels() * spec.taps, taps_first(spec.taps))),
      decay_rate_(build.weights.vector(layer + Name{"linear_attn.A_log", "ssm_a"},
                                       spec.shape.value_heads, to_decay_rate(build.config))),
      dt_bias_(build.weights.vector(dt_bias_name(build.weights, layer), spec.shape.value_heads)),
      norm_(build.weights, layer + Name{"linear_attn.norm", "ssm_norm"}, spec.shape.value_size,
            {spec.epsilon}),
      out_proj_(build.weights, layer + Name{"linear_attn.out_proj", "ssm_out"}, build.shape.hidden,
                spec.shape.value_width()),
      conv_tail_(build.state.add_recurrent((spec.taps - 1) * spec.channels() * sizeof(float))),
      recurrent_(build.state.add_recurrent(build.device.delta_rule_state_bytes(spec.shape))) {
  Scratch scratch(build.shape);
  qkv_ = scratch.add(spec.channels());
  z_ = scratch.add(spec.shape.value_width());
  a_ = scratch.add(spec.shape.value_heads);
  b_ = scratch.add(spec.shape.value_heads);
  mixed_ = scratch.add(spec.shape.value_width());
}

void GatedDeltaNet::forward_tile(const Tile& tile, Rows x, Rows y) const {
  Device& device = tile.device;
  const Rows qkv = qkv_.in(tile);
  const Rows z = z_.in(tile);
  const Rows a = a_.in(tile);
  const Rows b = b_.in(tile);
  const Rows mixed = mixed_.in(tile);

  Linear::apply_all(device, x, in_proj_qkv_.into(qkv), in_proj_z_.into(z), in_proj_a_.into(a),
                    in_proj_b_.into(b));
  const size_t rule_state_at = recurrent_.offset - conv_tail_.offset;
  const StateRegion state{conv_tail_.stage, conv_tail_.offset, rule_state_at + recurrent_.bytes};
  const GatedDelta layer{.convolution = {conv1d_.data, spec_.taps},
                         .shape = spec_.shape,
                         .inputs = {qkv, a, b, decay_rate_.data, dt_bias_.data},
                         .rule_state_at = rule_state_at / sizeof(float),
                         .norm = norm_.loaded(),
                         .gates = z};
  tile.advance_recurrent(
      {state}, [&](SequenceBatch sequences) { device.gated_delta(layer, sequences, mixed); });
  out_proj_.apply(device, mixed, y);
}

}  // namespace spillway
