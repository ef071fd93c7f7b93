#pragma once

#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// Linear attention: a short convolution, then the gated delta rule on a state of fixed size.
class GatedDeltaNet final : public TiledSublayer {
 public:
  struct Spec {
    DeltaRuleShape shape;
    size_t taps = 0;
    float epsilon = 0;

    static Spec read(const Config& config, float epsilon);
    size_t channels() const { return 2 * shape.key_width() + shape.value_width(); }
  };

  GatedDeltaNet(BuildContext& build, const Name& layer, const Spec& spec);

  void forward_tile(const Tile& tile, Rows x, Rows y) const override;

 private:
  Spec spec_;
  Linear in_proj_qkv_;
  Linear in_proj_z_;
  Linear in_proj_a_;
  Linear in_proj_b_;
  const Vector& conv1d_;
  const Vector& decay_rate_;
  const Vector& dt_bias_;
  RmsNorm norm_;
  Linear out_proj_;
  StateRegion conv_tail_;
  StateRegion recurrent_;  // follows it
  Temporary qkv_;
  Temporary z_;
  Temporary a_;
  Temporary b_;
  Temporary mixed_;
};

}  // namespace spillway
