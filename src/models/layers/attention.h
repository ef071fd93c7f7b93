#pragma once

#include <optional>

#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"
#include "models/layers/rotary.h"

namespace spillway {

// Grouped-query attention with rotary positions.
class Attention final : public TiledSublayer {
 public:
  struct Spec {
    AttentionShape shape;
    Rotary rotary;
    std::optional<RmsNorm::Style> head_norm;  // of each query and key head, before RoPE
    bool gated = false;  // each head's query rows are followed by those of a gate on its result

    // The usual settings, with no norm and no gate.
    // `partial_rotary` is for a family that rotates only part of a head: the share, by default.
    static Spec read(BuildContext& build, Rope::Pairing pairing,
                     std::optional<float> partial_rotary = {});
  };

  Attention(BuildContext& build, const Name& layer, const Spec& spec);

  void forward_tile(const Tile& tile, Rows x, Rows y) const override;
  void update_state(const ForwardContext& pass, Rows x) const override;

 private:
  struct HeadNorms {
    RmsNorm query;
    RmsNorm key;
  };

  Spec spec_;
  Linear q_proj_;
  Linear k_proj_;
  Linear v_proj_;
  Linear o_proj_;
  std::optional<HeadNorms> norms_;
  StateRegion cache_;
  Temporary projected_;
  Temporary queries_;
  Temporary keys_;
  Temporary values_;
  Temporary attended_;
};

}  // namespace spillway
