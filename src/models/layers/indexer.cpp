#include "models/layers/indexer.h"

#include <algorithm>

namespace spillway {

Indexer::Spec Indexer::Spec::read(const Config& config) {
  return {config.size({"index_n_heads", "attention.indexer.head_count"}, {}, kMaxLatentHeads),
          config.size({"index_head_dim", "attention.indexer.key_length"}, {}, kMaxLatentWidth),
          config.size({"index_topk", "attention.indexer.top_k"}, {}, kMaxEntries)};
}

Indexer::Indexer(BuildContext& build, const Name& module, const Spec& spec, const Rotary& rotary,
                 size_t query_rank, Scratch& scratch)
    : spec_(spec),
      rotary_(rotary),
      query_proj_(build.weights, module + Name{"wq_b", "attn_q_b"}, spec.heads * spec.width,
                  query_rank),
      weights_proj_(Linear::precise(build.weights,
                                    module + Name{"weights_proj", "proj"} + ".weight", spec.heads,
                                    build.shape.hidden)),
      keys_(build, spec.width, spec.tokens_per_key),
      queries_(scratch.add(spec.heads * spec.width)),
      head_weights_(scratch.add(spec.heads)) {}

void Indexer::append(Device& device, const Segment& segment, Rows keys) const {
  if (keys.count == 0) return;
  rotary_.apply_to_blocks(device, keys, segment.position, spec_.tokens_per_key);
  round(device, keys);
  keys_.append(device, segment, keys);
}

// The models scale the scores by a constant, which changes no choice.
void Indexer::choose(const Tile& tile, Rows x, Rows latent_queries, Rows chosen) const {
  const auto must_choose = [&](const Segment& segment) {
    return keys_.layout().visible(segment.position + segment.rows - 1) > spec_.top_k;
  };
  if (std::ranges::none_of(tile.segments, must_choose)) return;

  Device& device = tile.device;
  query_proj_.apply(device, latent_queries, queries_.in(tile));
  weights_proj_.apply(device, x, head_weights_.in(tile));
  rotary_.apply(device, queries_.in(tile), tile.sequences());
  round(device, queries_.in(tile).heads(spec_.width));
  for (const Segment& segment : tile.segments) {
    if (!must_choose(segment)) continue;
    device.index_top_k(segment.of(queries_.in(tile)), segment.of(head_weights_.in(tile)),
                       keys_.table(segment), segment.position, segment.of(chosen));
  }
}

void Indexer::round(Device& device, Rows vectors) const {
  if (!spec_.rounded) return;
  device.hadamard(vectors);
  device.round(vectors, Rounding::fp4(kRoundingGroup));
}

}  // namespace spillway
