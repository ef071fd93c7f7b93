#include <algorithm>

#include "base/error.h"
#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/compressed_attention.h"
#include "models/layers/feed_forward.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {
namespace {

size_t block_tokens(const Config& config, size_t layer) {
  const float ratio = config.of_layer({"compress_ratios", "attention.compress_ratios"}, layer);
  if (ratio != 0 && ratio != CompressedAttention::kShortBlock && ratio != kPageTokens) {
    config.refuse(fmt::format("a compression ratio of {}", ratio));
  }
  return static_cast<size_t>(ratio);
}

// 0 is no limit.
float swiglu_limit(const Config& config, const char* gguf_key, size_t layer) {
  const Name key{"swiglu_limit", config.has({"", gguf_key}) ? gguf_key : "swiglu_clamp_exp"};
  const float limit = config.of_layer(key, layer);
  return limit > 0 ? limit : kNoLimit;
}

std::unique_ptr<Layer> feed_forward(Blueprint& plan, const Decoder& decoder, size_t index) {
  const Config& config = plan.config;
  const Name layer = decoder.layer(index);
  MixtureOfExperts::Spec experts{
      .router = Router::Spec::read(config, RouterRule::Score::kSqrtSoftplus),
      .width = config.size({"moe_intermediate_size", "expert_feed_forward_length"}),
      .limit = swiglu_limit(config, "swiglu_clamp_exp", index),
      .separate = "ffn.experts.",
      .projections = {"w1", "w3", "w2"},
  };
  experts.router.module = "ffn.gate";
  experts.router.bias = ".bias";
  if (index < config.count({"num_hash_layers", "hash_layer_count"})) {
    experts.router.table_rows = decoder.vocabulary();
  }
  const FeedForward::Spec shared{
      .prefix = layer + Name{"ffn.shared_experts.", "ffn_"},
      .projections = experts.projections,
      .gguf_suffix = "_shexp",
      .width = experts.width * config.size({"n_shared_experts", "expert_shared_count"}),
      .limit = swiglu_limit(config, "swiglu_clamp_shexp", index),
  };
  return std::make_unique<MixtureOfExperts>(plan, layer, experts,
                                            std::make_unique<FeedForward>(plan, shared));
}

}  // namespace

// DeepSeek-V4: compressed attention and experts in every layer, between hyper-connections. Its
// safetensors have the maker's own names.
Network build_deepseek_v4(Blueprint& plan) {
  const Config& config = plan.config;
  Decoder decoder(plan);
  decoder.names = {.prefix = "",
                   .embedding = "embed",
                   .head = "head",
                   .mixer_norm = {"attn_norm", "attn_norm"},
                   .feed_forward_norm = {"ffn_norm", "ffn_norm"}};
  decoder.hyper_connections = HyperConnection::Spec::read(config, decoder.norm.epsilon);

  const auto attention = CompressedAttention::Spec::read(config, decoder.norm);
  // Only layers that see past the window have their positions stretched.
  const Rotary near(plan, {attention.rotary_size, rope_theta(config)});
  const float far_theta =
      config.number({"compress_rope_theta", "attention.compress_rope_freq_base"});
  const Rotary far(plan, {attention.rotary_size, far_theta, true});

  for (const size_t i : decoder.layers()) {
    const size_t block = block_tokens(config, i);
    auto mixer = std::make_unique<CompressedAttention>(plan, decoder.layer(i), attention,
                                                       block == 0 ? near : far, block);
    decoder.add_layer(std::move(mixer), feed_forward(plan, decoder, i));
  }
  Network network = decoder.finish();
  network.context = std::min(network.context, kMaxEntries * CompressedAttention::kShortBlock);
  return network;
}

}  // namespace spillway
