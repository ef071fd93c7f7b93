#include "models/layers/compressed_attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace spillway {
namespace {

using Spec = CompressedAttention::Spec;

constexpr size_t kRoundingGroup = 64;
constexpr size_t kMaxWindow = 4096;
// The window's ring has room for this many more entries, so that they can attend together.
constexpr size_t kRowsAtOnce = 64;

}  // namespace

Spec Spec::read(const Config& config, RmsNorm::Style norm) {
  Spec spec{
      .heads = config.size({"num_attention_heads", "attention.head_count"}, {}, kMaxLatentHeads),
      .head_size = config.size({"head_dim", "attention.key_length"}, {}, kMaxLatentWidth),
      .rotary_size = config.size({"qk_rope_head_dim", "rope.dimension_count"}),
      .query_rank = config.size({"q_lora_rank", "attention.q_lora_rank"}),
      .output_groups = config.size({"o_groups", "attention.output_group_count"}),
      .output_rank = config.size({"o_lora_rank", "attention.output_lora_rank"}),
      .window = config.size({"sliding_window", "attention.sliding_window"}, {}, kMaxWindow),
      .norm = norm,
      .indexer = Indexer::Spec::read(config),
  };
  spec.indexer.tokens_per_key = kShortBlock;
  spec.indexer.rounded = true;
  config.check(spec.heads % spec.output_groups == 0,
               "the attention heads are not a multiple of the output groups");
  config.check(spec.rotary_size % kLatentWidthUnit == 0 && spec.head_size > spec.rotary_size &&
                   (spec.head_size - spec.rotary_size) % kRoundingGroup == 0,
               "the sizes of the attention heads are out of range");
  config.check(std::has_single_bit(spec.indexer.width) &&
                   spec.indexer.width >= std::max(spec.rotary_size, Indexer::kRoundingGroup),
               "the size of the indexer's heads is out of range");
  return spec;
}

CompressedAttention::CompressedAttention(BuildContext& build, const Name& layer, const Spec& spec,
                                         const Rotary& rotary, size_t block)
    : spec_(spec),
      block_(block),
      rotary_(rotary.within(spec.head_size, spec.head_size - spec.rotary_size)),
      query_down_(build.weights, layer + Name{"attn.wq_a", "attn_q_a"}, spec.query_rank,
                  build.shape.hidden),
      query_norm_(build.weights, layer + Name{"attn.q_norm", "attn_q_a_norm"}, spec.query_rank,
                  spec.norm),
      query_up_(build.weights, layer + Name{"attn.wq_b", "attn_q_b"}, spec.width(),
                spec.query_rank),
      entry_proj_(build.weights, layer + Name{"attn.wkv", "attn_kv"}, spec.head_size,
                  build.shape.hidden),
      entry_norm_(build.weights, layer + Name{"attn.kv_norm", "attn_kv_a_norm"}, spec.head_size,
                  spec.norm),
      sinks_(build.weights.vector(layer + Name{"attn.attn_sink", "attn_sinks.weight"}, spec.heads)),
      out_down_(build.weights.matrix(layer + Name{"attn.wo_a", "attn_output_a"} + ".weight",
                                     spec.output_groups * spec.output_rank,
                                     spec.width() / spec.output_groups)),
      out_up_(build.weights, layer + Name{"attn.wo_b", "attn_output_b"}, build.shape.hidden,
              spec.output_groups * spec.output_rank),
      ring_(build.state.add_recurrent((spec.window + kRowsAtOnce) * spec.head_size *
                                      LatentKvCache::value_bytes(build))) {
  Scratch scratch(build.shape);
  latent_queries_ = scratch.add(spec.query_rank);
  queries_ = scratch.add(spec.width());
  new_entries_ = scratch.add(spec.head_size);
  attended_ = scratch.add(spec.width());
  latent_results_ = scratch.add(spec.output_groups * spec.output_rank);
  if (block == 0) return;

  const bool is_short = block == kShortBlock;
  const size_t reach = is_short ? spec.indexer.top_k * block : StateLayout::kAllTokens;
  const auto compressor = [&](const Name& module, size_t width) {
    return Compressor(build, layer + module, {block, width, is_short}, spec.norm, scratch);
  };
  blocks_.emplace(Blocks{compressor({"attn.compressor.", "attn_compressor_"}, spec.head_size),
                         LatentKvCache(build, spec.head_size, block, reach)});
  if (!is_short) return;

  const size_t width = spec.indexer.width;
  index_.emplace(
      Index{compressor({"attn.indexer.compressor.", "indexer_compressor_"}, width),
            Indexer(build, layer + Name{"attn.indexer.", "indexer."}, spec.indexer,
                    rotary.within(width, width - spec.rotary_size), spec.query_rank, scratch),
            scratch.add(spec.indexer.top_k)});
}

void CompressedAttention::forward_tile(const Tile& tile, Rows x, Rows y) const {
  Device& device = tile.device;
  const Rows latent_queries = latent_queries_.in(tile);
  const Rows heads = queries_.in(tile).heads(spec_.head_size);
  const Rows entries = new_entries_.in(tile);

  Linear::apply_all(device, x, query_down_.into(latent_queries), entry_proj_.into(entries));
  query_norm_.apply(device, latent_queries, latent_queries);
  entry_norm_.apply(device, entries, entries);
  query_up_.apply(device, latent_queries, queries_.in(tile));
  device.rms_norm(heads, nullptr, spec_.norm.epsilon, heads);
  compress(tile, x);
  attend(tile);
  device.grouped_linear(attended_.in(tile), out_down_, spec_.output_groups,
                        latent_results_.in(tile));
  out_up_.apply(device, latent_results_.in(tile), y);
}

// As the model was trained to expect.
void CompressedAttention::round_entries(Device& device, Rows entries) const {
  const size_t plain = spec_.head_size - spec_.rotary_size;
  device.round(entries.columns(0, plain), Rounding::fp8(kRoundingGroup));
  device.round(entries.columns(plain, spec_.rotary_size), Rounding::bf16());
}

// Stores the blocks that end in the tile, and chooses among all blocks.
void CompressedAttention::compress(const Tile& tile, Rows x) const {
  if (!blocks_) return;
  blocks_->compressor.project(tile, x);
  for (const Segment& segment : tile.segments) {
    const Rows entries = blocks_->compressor.advance(tile, segment);
    if (entries.count == 0) continue;
    rotary_.apply_to_blocks(tile.device, entries, segment.position, block_);
    round_entries(tile.device, entries);
    blocks_->entries.append(tile.device, segment, entries);
  }
  if (!index_) return;
  index_->compressor.project(tile, x);
  for (const Segment& segment : tile.segments) {
    index_->indexer.append(tile.device, segment, index_->compressor.advance(tile, segment));
  }
  index_->indexer.choose(tile, x, latent_queries_.in(tile), index_->chosen.in(tile));
}

void CompressedAttention::attend(const Tile& tile) const {
  Device& device = tile.device;
  const Rows queries = queries_.in(tile);
  const Rows entries = new_entries_.in(tile);
  const Rows attended = attended_.in(tile);
  const SparseAttention attention{
      .heads = spec_.heads,
      .scale = 1 / std::sqrt(static_cast<float>(spec_.head_size)),
      .table = blocks_ ? blocks_->entries.layout() : LatentKvLayout{},
      .chosen = index_ ? index_->chosen.in(tile) : Rows{},
      .ring = {spec_.head_size, spec_.window + kRowsAtOnce},
      .window = spec_.window,
      .sinks = sinks_.data,
  };
  const std::vector<SequenceRows> whole = tile.sequences();
  rotary_.apply(device, queries, whole);
  rotary_.apply(device, entries, whole);
  round_entries(device, entries);
  const auto kv_cache = blocks_ ? std::optional(blocks_->entries.region()) : std::nullopt;
  tile.advance_recurrent({ring_, kv_cache, kRowsAtOnce}, [&](SequenceBatch sequences) {
    for (const SequenceRows& sequence : sequences) {
      const std::array ring{reinterpret_cast<uint8_t*>(sequence.state)};
      device.store_latent_kv(sequence.of(entries), {attention.ring, {ring}}, sequence.position);
    }
    device.sparse_attention(queries, attention, sequences, attended);
  });
  rotary_.undo(device, attended, whole);
}

}  // namespace spillway
