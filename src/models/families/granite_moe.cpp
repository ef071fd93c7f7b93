#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {

// Llama's attention and a mixture of experts, with four constant factors.
Network build_granite_moe(BuildContext& build) {
  const Config& config = build.config;
  Decoder decoder(build);
  if (config.count({"", "expert_shared_feed_forward_length"}) > 0) {
    config.refuse("Granite with a shared expert");
  }
  decoder.embedding_factor = config.number({"embedding_multiplier", "embedding_scale"}, 1);
  decoder.residual_factor = config.number({"residual_multiplier", "residual_scale"}, 1);
  decoder.logit_factor = 1 / config.number({"logits_scaling", "logit_scale"}, 1);

  auto attention = Attention::Spec::read(
      build, config.is_gguf() ? Rope::Pairing::kAdjacent : Rope::Pairing::kHalves);
  attention.shape.scale = config.number({"attention_multiplier", "attention.scale"});

  auto experts = MixtureOfExperts::Spec::read(config, {"intermediate_size", "feed_forward_length"});
  experts.router.module = "block_sparse_moe.router.layer";
  experts.stacked_gate_up = "block_sparse_moe.input_linear.weight";
  experts.stacked_down = "block_sparse_moe.output_linear.weight";

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    auto mixer = std::make_unique<Attention>(build, layer, attention);
    decoder.add_layer(std::move(mixer), std::make_unique<MixtureOfExperts>(build, layer, experts));
  }
  return decoder.finish();
}

}  // namespace spillway
