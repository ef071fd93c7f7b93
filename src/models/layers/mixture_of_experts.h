#pragma once

#include <memory>

#include "models/layers/linear.h"

namespace spillway {

// A router, the experts that it chooses, and perhaps one that every token uses.
class MixtureOfExperts final : public Layer {
 public:
  struct Spec {
    size_t experts = 0;
    size_t width = 0;
    RouterRule rule;
    // Names in safetensors, after the layer's. Experts may also be stored one by one.
    std::string router = "mlp.gate";
    std::string stacked_gate_up = "mlp.experts.gate_up_proj";
    std::string stacked_down = "mlp.experts.down_proj";

    // `width` is the setting that holds an expert's width.
    static Spec read(const Config& config, const Name& width);
  };

  MixtureOfExperts(Blueprint& plan, const Name& layer, const Spec& spec,
                   std::unique_ptr<Layer> shared_expert = nullptr);

  void forward(const Pass& pass, Rows x, Rows y) const override;

 private:
  RouterRule rule_;
  Linear router_;
  std::unique_ptr<Layer> shared_expert_;
  size_t pool_layer_;
  Temporary logits_;
};

}  // namespace spillway
