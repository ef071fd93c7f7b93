#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/compressed_attention.h"
#include "models/layers/feed_forward.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {
namespace {

// transformers saves lists of the layers' types, and prefers them to the maker's keys.
std::optional<std::string> listed_type(const Config& config, const char* key, size_t layer) {
  const std::vector<std::string> types = config.texts({key, ""});
  if (types.empty()) return std::nullopt;
  config.check(layer < types.size(), fmt::format("{} has no value for layer {}", key, layer));
  return types[layer];
}

size_t block_tokens(const Config& config, size_t layer) {
  if (const std::optional<std::string> type = listed_type(config, "layer_types", layer)) {
    if (type == "sliding_attention") return 0;
    if (type == "compressed_sparse_attention") return CompressedAttention::kShortBlock;
    if (type == "heavily_compressed_attention") return kPageTokens;
    config.refuse(fmt::format("a layer of type '{}'", *type));
  }
  const float ratio = config.of_layer({"compress_ratios", "attention.compress_ratios"}, layer);
  if (ratio != 0 && ratio != CompressedAttention::kShortBlock && ratio != kPageTokens) {
    config.refuse(fmt::format("a compression ratio of {}", ratio));
  }
  return static_cast<size_t>(ratio);
}

bool routes_by_token(const Config& config, size_t layer) {
  if (const auto type = listed_type(config, "mlp_layer_types", layer)) return type == "hash_moe";
  return layer < config.count({"num_hash_layers", "hash_layer_count"});
}

// Unless each type of layer has settings of its own, only those that see past the window have their
// positions stretched, and YaRN does not magnify them.
Rotary rotary_for(BuildContext& build, const CompressedAttention::Spec& attention,
                  bool compressed) {
  const Config& config = build.config;
  const RopeSettings rope(config, compressed ? "compress" : "main");
  const size_t size = attention.rotary_size;
  if (const std::optional<float> share = rope.partial_factor()) {
    config.check(
        std::abs(*share * static_cast<float>(attention.head_size) - static_cast<float>(size)) < 1,
        "partial_rotary_factor contradicts qk_rope_head_dim");
  }
  if (rope.is_nested()) return {build, {size, rope.theta(), rope.scaling(rope.theta(), size / 2)}};
  if (!compressed) return {build, {size, rope.theta()}};
  const float theta = config.number({"compress_rope_theta", "attention.compress_rope_freq_base"});
  return {build, {size, theta, rope.scaling(theta, size / 2, false)}};
}

// 0 is no limit.
float swiglu_limit(const Config& config, const char* gguf_key, size_t layer) {
  const Name key{"swiglu_limit", config.has({"", gguf_key}) ? gguf_key : "swiglu_clamp_exp"};
  const float limit = config.of_layer(key, layer);
  return limit > 0 ? limit : kNoLimit;
}

std::unique_ptr<Sublayer> feed_forward(BuildContext& build, const Decoder& decoder,
                                       const Name& layer, size_t index) {
  const Config& config = build.config;
  // A GGUF's lists end before a head that is in another file.
  const size_t listed = std::min(index, decoder.draft_layer() - 1);
  MixtureOfExperts::Spec experts{
      .router = Router::Spec::read(config, RouterRule::Score::kSqrtSoftplus),
      .width = config.size({"moe_intermediate_size", "expert_feed_forward_length"}),
      .limit = swiglu_limit(config, "swiglu_clamp_exp", listed),
      .separate = "ffn.experts.",
      .projections = {"w1", "w3", "w2"},
  };
  experts.router.module = "ffn.gate";
  experts.router.bias = ".bias";
  if (index < decoder.draft_layer() && routes_by_token(config, index)) {
    experts.router.table_rows = decoder.vocabulary();
  }
  const FeedForward::Spec shared{
      .prefix = layer + Name{"ffn.shared_experts.", "ffn_"},
      .projections = experts.projections,
      .gguf_suffix = "_shexp",
      .width = experts.width * config.size({"n_shared_experts", "expert_shared_count"}),
      .limit = swiglu_limit(config, "swiglu_clamp_shexp", listed),
  };
  return std::make_unique<MixtureOfExperts>(build, layer, experts,
                                            std::make_unique<FeedForward>(build, shared));
}

// llama.cpp's converter joins the two projections.
std::unique_ptr<DraftInput> draft_input(BuildContext& build, const Name& module,
                                        RmsNorm::Style norm) {
  if (!build.config.is_gguf()) return std::make_unique<StreamwiseDraftInput>(build, module, norm);
  const JoinedDraftInput::Names names{module + "enorm", module + "hnorm", module + "eh_proj"};
  return std::make_unique<JoinedDraftInput>(build, names, norm);
}

// The first release's. Later ones have another kind.
void add_draft_head(BuildContext& build, Decoder& decoder,
                    const CompressedAttention::Spec& attention, const Rotary& rotary,
                    Network& network) {
  const Name layer{"mtp.0.", decoder.layer(decoder.draft_layer()).gguf};
  const Name own = layer + Name{"", "nextn."};
  if (!decoder.begin_draft_head(network, own + Name{"e_proj.weight", "eh_proj.weight"})) return;
  network.draft_head.emplace(
      decoder.draft_head(draft_input(build, own, decoder.norm), layer,
                         std::make_unique<CompressedAttention>(build, layer, attention, rotary, 0),
                         feed_forward(build, decoder, layer, decoder.draft_layer()),
                         own + Name{"norm", "shared_head_norm"}));
}

}  // namespace

// DeepSeek-V4: compressed attention and experts in every layer, between hyper-connections. Its
// safetensors have the maker's own names.
Network build_deepseek_v4(BuildContext& build) {
  const Config& config = build.config;
  Decoder decoder(build);
  decoder.names = {.prefix = "",
                   .embedding = "embed",
                   .head = "head",
                   .mixer_norm = {"attn_norm", "attn_norm"},
                   .feed_forward_norm = {"ffn_norm", "ffn_norm"}};
  decoder.hyper_connections = HyperConnection::Spec::read(config, decoder.norm.epsilon);

  const auto attention = CompressedAttention::Spec::read(config, decoder.norm);
  const Rotary near = rotary_for(build, attention, false);
  const Rotary far = rotary_for(build, attention, true);

  for (const size_t i : decoder.layers()) {
    const size_t block = block_tokens(config, i);
    auto mixer = std::make_unique<CompressedAttention>(build, decoder.layer(i), attention,
                                                       block == 0 ? near : far, block);
    decoder.add_layer(std::move(mixer), feed_forward(build, decoder, decoder.layer(i), i));
  }
  Network network = decoder.finish();
  add_draft_head(build, decoder, attention, near, network);
  network.context = std::min(network.context, kMaxEntries * CompressedAttention::kShortBlock);
  return network;
}

}  // namespace spillway
