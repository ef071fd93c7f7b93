#include "models/layers/attention.h"

#include <cmath>

#include "base/error.h"

namespace spillway {
namespace {

constexpr size_t kMaxHeadSize = 1024;

size_t query_width(const AttentionShape& shape) { return shape.heads * shape.head_size; }
size_t key_width(const AttentionShape& shape) { return shape.kv_heads * shape.head_size; }
size_t projected_width(const Attention::Spec& spec) {
  return (spec.gated ? 2 : 1) * query_width(spec.shape);
}

// llama.cpp's converter writes this with --fuse-qkv: the queries, then the keys, then the values.
Linear::Fused fused_from(const Name& layer, const Attention::Spec& spec, size_t first) {
  return {layer + Name{"", "attn_qkv"}, projected_width(spec) + 2 * key_width(spec.shape), first};
}

void refuse_other_masks(const Config& config) {
  if (config.flag({"use_sliding_window", ""}, false)) config.refuse("sliding-window attention");
  for (const std::string& type : config.texts({"layer_types", ""})) {
    if (type != "full_attention" && type != "linear_attention") {
      config.refuse(fmt::format("a layer of type '{}'", type));
    }
  }
}

}  // namespace

Attention::Spec Attention::Spec::read(BuildContext& build, Rope::Pairing pairing,
                                      std::optional<float> partial_rotary) {
  const Config& config = build.config;
  refuse_other_masks(config);
  const size_t heads = config.size({"num_attention_heads", "attention.head_count"});
  const size_t kv_heads = config.size({"num_key_value_heads", "attention.head_count_kv"}, heads);
  config.check(heads % kv_heads == 0, "the attention heads are not a multiple of the key heads");
  const size_t head_size =
      config.size({"head_dim", "attention.key_length"}, build.shape.hidden / heads);
  config.check(head_size >= 2 && head_size <= kMaxHeadSize, "the head size is out of range");
  const float scale = 1 / std::sqrt(static_cast<float>(head_size));
  return {{heads, kv_heads, head_size, scale, build.kv},
          Rotary(build, head_size, pairing, partial_rotary)};
}

Attention::Attention(BuildContext& build, const Name& layer, const Spec& spec)
    : spec_(spec),
      q_proj_(build.weights, layer + Name{"self_attn.q_proj", "attn_q"}, projected_width(spec),
              build.shape.hidden, fused_from(layer, spec, 0)),
      k_proj_(build.weights, layer + Name{"self_attn.k_proj", "attn_k"}, key_width(spec.shape),
              build.shape.hidden, fused_from(layer, spec, projected_width(spec))),
      v_proj_(build.weights, layer + Name{"self_attn.v_proj", "attn_v"}, key_width(spec.shape),
              build.shape.hidden,
              fused_from(layer, spec, projected_width(spec) + key_width(spec.shape))),
      o_proj_(build.weights, layer + Name{"self_attn.o_proj", "attn_output"}, build.shape.hidden,
              query_width(spec.shape)),
      cache_(build.state.add_kv_cache(build.device.attention_page_bytes(spec.shape))) {
  require(spec.head_norm || !spec.gated, "it is the norm that parts queries from their gates");
  if (spec.head_norm) {
    const size_t size = spec.shape.head_size;
    norms_.emplace(RmsNorm(build.weights, layer + Name{"self_attn.q_norm", "attn_q_norm"}, size,
                           *spec.head_norm),
                   RmsNorm(build.weights, layer + Name{"self_attn.k_norm", "attn_k_norm"}, size,
                           *spec.head_norm));
  }
  Scratch scratch(build.shape);
  projected_ = scratch.add(projected_width(spec));
  queries_ = spec.gated ? scratch.add(query_width(spec.shape)) : projected_;
  keys_ = scratch.add(key_width(spec.shape));
  values_ = scratch.add(key_width(spec.shape));
  attended_ = scratch.add(query_width(spec.shape));
}

void Attention::forward_tile(const Tile& tile, Rows x, Rows y) const {
  Device& device = tile.device;
  const size_t size = spec_.shape.head_size;
  const Rows projected = projected_.in(tile);
  const Rows projected_heads = projected.heads(spec_.gated ? 2 * size : size);
  AttentionInputs inputs{.query_heads = projected_heads.columns(0, size),
                         .queries = queries_.in(tile),
                         .keys = keys_.in(tile),
                         .values = values_.in(tile),
                         .rope = spec_.rotary.loaded()};
  if (norms_) {
    inputs.query_norm = norms_->query.loaded();
    inputs.key_norm = norms_->key.loaded();
  }
  if (spec_.gated) inputs.gates = projected_heads.columns(size, size);
  const Rows attended = attended_.in(tile);

  Linear::apply_all(device, x, q_proj_.into(projected), k_proj_.into(inputs.keys),
                    v_proj_.into(inputs.values));
  device.rope_and_attend(spec_.shape, inputs, tile.sequences(cache_), attended);
  o_proj_.apply(device, attended, y);
}

void Attention::update_state(const ForwardContext& pass, Rows x) const {
  Device& device = pass.device;
  for (const Tile& tile : pass.tiles) {
    const Rows keys = keys_.in(tile);
    const Rows key_heads = keys.heads(spec_.shape.head_size);
    const Rows values = values_.in(tile);
    Linear::apply_all(device, tile.of(x), k_proj_.into(keys), v_proj_.into(values));
    if (norms_) norms_->key.apply(device, key_heads, key_heads);
    const std::vector<SequenceRows> sequences = tile.sequences(cache_);
    spec_.rotary.apply(device, keys, sequences);
    device.attention(spec_.shape, {}, keys, values, sequences, {});
  }
}

}  // namespace spillway
