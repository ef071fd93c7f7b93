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

std::unique_ptr<Sublayer> feed_forward(BuildContext& build, const Name& layer, size_t index) {
  const Config& config = build.config;
  if (!has_experts(config, index)) {
    return std::make_unique<FeedForward>(build, FeedForward::Spec::dense(config, layer));
  }
  auto experts =
      MixtureOfExperts::Spec::read(config, {"moe_intermediate_size", "expert_feed_forward_length"});
  // Only Ollama records this in a GGUF, and every published model sets it.
  experts.router.rule.renormalize =
      config.flag({"norm_topk_prob", "norm_top_k_prob"}, config.is_gguf());
  return std::make_unique<MixtureOfExperts>(build, layer, experts);
}

}  // namespace

// Llama with a norm on each query and key head, dense or with experts.
Network build_qwen3(BuildContext& build) {
  Decoder decoder(build);
  auto attention = Attention::Spec::read(build, Rope::Pairing::kHalves);
  attention.head_norm = decoder.norm;

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    auto mixer = std::make_unique<Attention>(build, layer, attention);
    decoder.add_layer(std::move(mixer), feed_forward(build, layer, i));
  }
  return decoder.finish();
}

}  // namespace spillway
