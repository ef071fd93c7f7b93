#include "models/layers/latent_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace spillway {
namespace {

using Spec = LatentAttention::Spec;

constexpr float kKeyNormEpsilon = 1e-6F;

Name indexer_of(const Name& layer) { return layer + Name{"self_attn.indexer.", "indexer."}; }

// kv_b_proj gives each head's key and then its value. A GGUF stores those apart.
Weights::Excerpt part_of_heads(const Name& layer, const Spec& spec, bool keys) {
  return {.source = layer + Name{"self_attn.kv_b_proj.weight", "attn_kv_b.weight"},
          .source_rows = spec.heads * (spec.plain_size + spec.value_size),
          .source_cols = spec.rank,
          .groups = spec.heads,
          .first_row = keys ? 0 : spec.plain_size,
          .rows = keys ? spec.plain_size : spec.value_size,
          .transposed = keys};
}

void choose_latest(const Tile& tile, Rows chosen) {
  std::vector<float> latest(chosen.width);
  for (const Segment& segment : tile.segments) {
    for (size_t row = 0; row < segment.rows; ++row) {
      const size_t first = minus(segment.position + row + 1, chosen.width);
      std::iota(latest.begin(), latest.end(), static_cast<float>(first));
      tile.device.upload(std::as_bytes(std::span(latest)), segment.of(chosen).row(row));
    }
  }
}

}  // namespace

Spec Spec::read(const Config& config, RmsNorm::Style norm) {
  Spec spec{
      .heads = config.size({"num_attention_heads", "attention.head_count"}, {}, kMaxLatentHeads),
      .query_rank = config.size({"q_lora_rank", "attention.q_lora_rank"}),
      .rank = config.size({"kv_lora_rank", "attention.kv_lora_rank"}),
      .plain_size = config.size({"qk_nope_head_dim", "attention.key_length_mla"}),
      .rotary_size = config.size({"qk_rope_head_dim", "rope.dimension_count"}),
      .value_size = config.size({"v_head_dim", "attention.value_length_mla"}),
      .norm = norm,
      .indexer = Indexer::Spec::read(config),
  };
  if (config.is_gguf()) spec.plain_size = minus(spec.plain_size, spec.rotary_size);
  config.check(spec.plain_size > 0 && spec.rank % kLatentWidthUnit == 0 &&
                   spec.entry_width() <= kMaxLatentWidth && spec.rotary_size <= spec.indexer.width,
               "the sizes of the latent attention are out of range");
  return spec;
}

LatentAttention::TokenIndexer::TokenIndexer(BuildContext& build, const Name& module,
                                            const Spec& spec, const Rotary& rotary,
                                            Scratch& scratch)
    : indexer_(build, module, spec.indexer, rotary.within(spec.indexer.width, 0), spec.query_rank,
               scratch),
      key_proj_(build.weights, module + Name{"wk", "attn_k"}, spec.indexer.width,
                build.shape.hidden),
      norm_weight_(build.weights.vector(module + "k_norm.weight", spec.indexer.width)),
      norm_bias_(build.weights.vector(module + "k_norm.bias", spec.indexer.width)),
      keys_(scratch.add(spec.indexer.width)) {}

void LatentAttention::TokenIndexer::store_keys(const Tile& tile, Rows x) const {
  const Rows keys = keys_.in(tile);
  key_proj_.apply(tile.device, x, keys);
  tile.device.layer_norm(keys, norm_weight_.data, norm_bias_.data, kKeyNormEpsilon);
  for (const Segment& segment : tile.segments) {
    indexer_.append(tile.device, segment, segment.of(keys));
  }
}

void LatentAttention::TokenIndexer::choose(const Tile& tile, Rows x, Rows latent_queries,
                                           Rows chosen) const {
  indexer_.choose(tile, x, latent_queries, chosen);
}

LatentAttention::LatentAttention(BuildContext& build, const Name& layer, const Spec& spec,
                                 const Rotary& rotary, Choice choice)
    : spec_(spec),
      choice_(choice),
      rotary_(rotary.within(spec.entry_width(), spec.rank)),
      query_down_(build.weights, layer + Name{"self_attn.q_a_proj", "attn_q_a"}, spec.query_rank,
                  build.shape.hidden),
      query_norm_(build.weights, layer + Name{"self_attn.q_a_layernorm", "attn_q_a_norm"},
                  spec.query_rank, spec.norm),
      query_up_(build.weights, layer + Name{"self_attn.q_b_proj", "attn_q_b"},
                spec.heads * spec.query_size(), spec.query_rank),
      entry_proj_(build.weights, layer + Name{"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
                  spec.entry_width(), build.shape.hidden),
      latent_norm_(build.weights, layer + Name{"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
                   spec.rank, spec.norm),
      into_latent_(build.weights.matrix(layer + Name{"self_attn.k_b_proj", "attn_k_b"} + ".weight",
                                        part_of_heads(layer, spec, true))),
      out_of_latent_(
          build.weights.matrix(layer + Name{"self_attn.v_b_proj", "attn_v_b"} + ".weight",
                               part_of_heads(layer, spec, false))),
      out_proj_(build.weights, layer + Name{"self_attn.o_proj", "attn_output"}, build.shape.hidden,
                spec.heads * spec.value_size),
      entries_(build, spec.entry_width(), 1, spec.indexer.top_k) {
  build.shape.carry(spec.indexer.top_k);
  Scratch scratch(build.shape);
  latent_queries_ = scratch.add(spec.query_rank);
  queries_ = scratch.add(spec.heads * spec.query_size());
  new_entries_ = scratch.add(spec.entry_width());
  absorbed_ = scratch.add(spec.heads * spec.entry_width());
  attended_ = scratch.add(spec.heads * spec.rank);
  values_ = scratch.add(spec.heads * spec.value_size);
  if (choice == Choice::kOwn) {
    indexer_.emplace(build, indexer_of(layer), spec, rotary, scratch);
  } else {
    allow_spare_indexer(build.weights, layer);
  }
  // ik_llama.cpp's converter keeps the whole matrix beside its two parts.
  build.weights.allow_unread(part_of_heads(layer, spec, true).source);
}

void LatentAttention::allow_spare_indexer(Weights& weights, const Name& layer) {
  weights.allow_unread(indexer_of(layer));
}

bool LatentAttention::stores_indexer(const Weights& weights, const Name& layer) {
  return weights.contains(indexer_of(layer) + Name{"wk.weight", "attn_k.weight"});
}

void LatentAttention::forward(const ForwardContext& pass, Rows x, Rows y) const {
  const Rows chosen = pass.carried.columns(0, spec_.indexer.top_k);
  for (const Tile& tile : pass.tiles) forward_tile(tile, tile.of(x), tile.of(chosen), tile.of(y));
}

void LatentAttention::update_state(const ForwardContext& pass, Rows x) const {
  for (const Tile& tile : pass.tiles) {
    entry_proj_.apply(pass.device, tile.of(x), new_entries_.in(tile));
    store(tile, tile.of(x));
  }
}

// Once the tile's entries have been projected.
void LatentAttention::store(const Tile& tile, Rows x) const {
  Device& device = tile.device;
  const Rows entries = new_entries_.in(tile);
  latent_norm_.apply(device, entries.columns(0, spec_.rank), entries.columns(0, spec_.rank));
  rotary_.apply(device, entries, tile.sequences());
  for (const Segment& segment : tile.segments)
    entries_.append(device, segment, segment.of(entries));
  if (indexer_) indexer_->store_keys(tile, x);
}

void LatentAttention::forward_tile(const Tile& tile, Rows x, Rows chosen, Rows y) const {
  Device& device = tile.device;
  const Rows latent_queries = latent_queries_.in(tile);
  const Rows queries = queries_.in(tile);
  const Rows entries = new_entries_.in(tile);
  const Rows absorbed = absorbed_.in(tile);
  const Rows attended = attended_.in(tile);

  Linear::apply_all(device, x, query_down_.into(latent_queries), entry_proj_.into(entries));
  query_norm_.apply(device, latent_queries, latent_queries);
  store(tile, x);
  if (indexer_) indexer_->choose(tile, x, latent_queries, chosen);
  if (choice_ == Choice::kLatest) choose_latest(tile, chosen);

  query_up_.apply(device, latent_queries, queries);
  device.grouped_linear(queries, into_latent_, spec_.heads, absorbed);
  device.copy_rows(queries.heads(spec_.query_size()).columns(spec_.plain_size, spec_.rotary_size),
                   absorbed.heads(spec_.entry_width()).columns(spec_.rank, spec_.rotary_size));
  const std::vector<SequenceRows> sequences = tile.sequences(entries_.region());
  const SparseAttention attention{
      .heads = spec_.heads,
      .scale = 1 / std::sqrt(static_cast<float>(spec_.query_size())),
      .table = entries_.layout(),
      .chosen = chosen,
  };
  rotary_.apply(device, absorbed, sequences);
  device.sparse_attention(absorbed, attention, sequences, attended);
  device.grouped_linear(attended, out_of_latent_, spec_.heads, values_.in(tile));
  out_proj_.apply(device, values_.in(tile), y);
}

}  // namespace spillway
