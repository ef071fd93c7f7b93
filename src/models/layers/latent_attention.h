#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "models/layers/indexer.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// Multi-head latent attention (MLA) over the tokens that an indexer chooses. A token leaves one
// entry: a latent vector and a rotary key. Heads' keys and values are never made. Instead each
// head's query is taken into the latent space, and its result out of it.
class LatentAttention final : public Sublayer {
 public:
  struct Spec {
    size_t heads = 0;
    size_t query_rank = 0;
    size_t rank = 0;  // of the latent vector
    size_t plain_size = 0;
    size_t rotary_size = 0;  // a head's query has these after its plain dimensions
    size_t value_size = 0;
    RmsNorm::Style norm;
    Indexer::Spec indexer;

    static Spec read(const Config& config, RmsNorm::Style norm);
    size_t query_size() const { return plain_size + rotary_size; }
    size_t entry_width() const { return rank + rotary_size; }
  };

  // Which tokens it attends to: those that its own indexer chooses, those that the last indexer
  // chose, or simply the latest.
  enum class Choice : uint8_t { kOwn, kShared, kLatest };

  LatentAttention(BuildContext& build, const Name& layer, const Spec& spec, const Rotary& rotary,
                  Choice choice);

  // Whether the checkpoint has the tensors of this layer's indexer.
  static bool stores_indexer(const Weights& weights, const Name& layer);
  static void allow_spare_indexer(Weights& weights, const Name& layer);

  void forward(const ForwardContext& pass, Rows x, Rows y) const override;
  void update_state(const ForwardContext& pass, Rows x) const override;

 private:
  class TokenIndexer {
   public:
    TokenIndexer(BuildContext& build, const Name& module, const Spec& spec, const Rotary& rotary,
                 Scratch& scratch);
    void store_keys(const Tile& tile, Rows x) const;
    void choose(const Tile& tile, Rows x, Rows latent_queries, Rows chosen) const;

   private:
    Indexer indexer_;
    Linear key_proj_;
    const Vector& norm_weight_;
    const Vector& norm_bias_;
    Temporary keys_;
  };

  void store(const Tile& tile, Rows x) const;
  void forward_tile(const Tile& tile, Rows x, Rows chosen, Rows y) const;

  Spec spec_;
  Choice choice_;
  Rotary rotary_;
  Linear query_down_;
  RmsNorm query_norm_;
  Linear query_up_;
  Linear entry_proj_;
  RmsNorm latent_norm_;
  const Matrix& into_latent_;
  const Matrix& out_of_latent_;
  Linear out_proj_;
  LatentKvCache entries_;
  std::optional<TokenIndexer> indexer_;
  Temporary latent_queries_;
  Temporary queries_;
  Temporary new_entries_;
  Temporary absorbed_;
  Temporary attended_;
  Temporary values_;
};

}  // namespace spillway
