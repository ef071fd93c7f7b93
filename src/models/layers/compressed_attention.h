#pragma once

#include <cstddef>
#include <optional>

#include "models/layers/compressor.h"
#include "models/layers/indexer.h"

namespace spillway {

// Attention to a window of the last tokens, and to the earlier ones as compressed blocks. One
// vector is the key and the value of every head, so results are rotated back after the softmax.
class CompressedAttention final : public TiledSublayer {
 public:
  struct Spec {
    size_t heads = 0;
    size_t head_size = 0;
    size_t rotary_size = 0;  // the last of each head
    size_t query_rank = 0;
    size_t output_groups = 0;
    size_t output_rank = 0;  // of each group
    size_t window = 0;
    RmsNorm::Style norm;
    Indexer::Spec indexer;

    static Spec read(const Config& config, RmsNorm::Style norm);
    size_t width() const { return heads * head_size; }
  };

  // Short blocks overlap, and are so many that an indexer chooses among them.
  static constexpr size_t kShortBlock = 4;

  // `block` is the tokens in each, which divides a page. With 0 there is only the window.
  CompressedAttention(BuildContext& build, const Name& layer, const Spec& spec,
                      const Rotary& rotary, size_t block);

  void forward_tile(const Tile& tile, Rows x, Rows y) const override;

 private:
  struct Blocks {
    Compressor compressor;
    LatentKvCache entries;
  };

  struct Index {
    Compressor compressor;
    Indexer indexer;
    Temporary chosen;
  };

  void round_entries(Device& device, Rows entries) const;
  void compress(const Tile& tile, Rows x) const;
  void attend(const Tile& tile) const;

  Spec spec_;
  size_t block_;
  Rotary rotary_;
  Linear query_down_;
  RmsNorm query_norm_;
  Linear query_up_;
  Linear entry_proj_;
  RmsNorm entry_norm_;
  const Vector& sinks_;
  const Matrix& out_down_;
  Linear out_up_;
  StateRegion ring_;
  std::optional<Blocks> blocks_;
  std::optional<Index> index_;
  Temporary latent_queries_;
  Temporary queries_;
  Temporary new_entries_;
  Temporary attended_;
  Temporary latent_results_;
};

}  // namespace spillway
