#include <algorithm>

#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/feed_forward.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {
namespace {

bool has_experts(const Config& config, size_t layer) {
  const std::vector<size_t> dense = config.indexes({"mlp_only_layers", ""});
  return config.count({"num_experts_per_tok", "expert_used_count"}) > 0 &&
         (layer + 1) % config.size({"decoder_sparse_step", ""}, 1) == 0 &&
         std::ranges::find(dense, layer) == dense.end();
}

std::unique_ptr<Layer> feed_forward(Blueprint& plan, const Name& layer, size_t index) {
  const Config& config = plan.config;
  if (!has_experts(config, index)) {
    return std::make_unique<FeedForward>(plan, FeedForward::Spec::dense(config, layer));
  }
  auto experts =
      MixtureOfExperts::Spec::read(config, {"moe_intermediate_size", "expert_feed_forward_length"});
  // A GGUF does not record this, and every published model sets it.
  experts.router.rule.renormalize = config.flag({"norm_topk_prob", ""}, config.is_gguf());
  return std::make_unique<MixtureOfExperts>(plan, layer, experts);
}

}  // namespace

// Llama with a norm on each query and key head, dense or with experts.
Network build_qwen3(Blueprint& plan) {
  Decoder decoder(plan);
  auto attention = Attention::Spec::read(plan, Rope::Pairing::kHalves);
  attention.head_norm = decoder.norm;

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    auto mixer = std::make_unique<Attention>(plan, layer, attention);
    decoder.add_layer(std::move(mixer), feed_forward(plan, layer, i));
  }
  return decoder.finish();
}

}  // namespace spillway
