#pragma once

#include <memory>

#include "models/layers/feed_forward.h"
#include "models/layers/router.h"

namespace spillway {

// A router, the experts that it chooses, and perhaps one that every token uses.
class MixtureOfExperts final : public Sublayer {
 public:
  struct Spec {
    Router::Spec router;
    size_t width = 0;
    float limit = kNoLimit;
    // Names in safetensors, after the layer's. Experts are stored one by one, or stacked.
    std::string separate = "mlp.experts.";
    ProjectionNames projections;
    std::string stacked_gate_up = "mlp.experts.gate_up_proj";
    std::string stacked_down = "mlp.experts.down_proj";

    // `width` is the setting that holds an expert's width.
    static Spec read(const Config& config, const Name& width) {
      return {Router::Spec::read(config), config.size(width)};
    }
  };

  MixtureOfExperts(BuildContext& build, const Name& layer, const Spec& spec,
                   std::unique_ptr<FeedForward> shared_expert = nullptr);

  void prefetch_known(const ForwardContext& pass) const override;
  void prefetch_predicted(const ForwardContext& pass, FunctionRef<Rows()> rough_x) const override;
  void forward(const ForwardContext& pass, Rows x, Rows y) const override;

 private:
  bool streams(const ForwardContext& pass) const;
  // Returns false if the host must route the batch.
  bool forward_on_gpu(const ForwardContext& pass, Rows x, Rows y) const;

  Router router_;
  std::unique_ptr<FeedForward> shared_expert_;
  size_t pool_layer_;
};

}  // namespace spillway
