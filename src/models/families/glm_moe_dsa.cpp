#include <algorithm>
#include <optional>

#include "base/error.h"
#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/feed_forward.h"
#include "models/layers/latent_attention.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {
namespace {

using Choice = LatentAttention::Choice;

// Whether a list of the layers' types gives this one `yes` rather than `no`, if there is a list.
std::optional<bool> listed_as(const Config& config, const char* key, size_t layer,
                              std::string_view yes, std::string_view no) {
  const std::vector<std::string> types = config.texts({key, ""});
  if (types.empty()) return std::nullopt;
  config.check(layer < types.size() && (types[layer] == yes || types[layer] == no),
               fmt::format("{} calls layer {} neither {} nor {}", key, layer, yes, no));
  return types[layer] == yes;
}

// Some GGUFs have an indexer's tensors in layers that must not use them, so those tell nothing.
bool has_own_indexer(const Config& config, size_t layer) {
  if (config.is_gguf()) {
    const Name flags{"", "attention.indexer.types"};
    if (config.has(flags)) return config.of_layer(flags, layer) != 0;
    // GLM-5 and 5.1 share no indexers, and only their shorter context gives them away.
    return context_length(config) < (1 << 20) || layer < 2 || layer % 4 == 2;
  }
  if (const auto full = listed_as(config, "indexer_types", layer, "full", "shared")) return *full;
  const std::string pattern = config.text({"index_topk_pattern", ""}, "");
  if (layer < pattern.size()) return pattern[layer] == 'F';
  const Name offset{"index_skip_topk_offset", ""};
  return minus(layer + 1, config.has(offset) ? config.count(offset) : 2) %
             config.size({"index_topk_freq", ""}, 1) ==
         0;
}

bool is_dense(const Config& config, size_t layer) {
  return listed_as(config, "mlp_layer_types", layer, "dense", "sparse")
      .value_or(layer < config.count({"first_k_dense_replace", "leading_dense_block_count"}));
}

std::unique_ptr<Sublayer> feed_forward(BuildContext& build, const Name& layer, bool dense) {
  const Config& config = build.config;
  if (dense) {
    return std::make_unique<FeedForward>(build, FeedForward::Spec::dense(config, layer));
  }
  MixtureOfExperts::Spec experts{
      .router = Router::Spec::read(config, RouterRule::Score::kSigmoid),
      .width = config.size({"moe_intermediate_size", "expert_feed_forward_length"}),
  };
  experts.router.bias = ".e_score_correction_bias";
  const FeedForward::Spec shared{
      .prefix = layer + Name{"mlp.shared_experts.", "ffn_"},
      .gguf_suffix = "_shexp",
      .width = experts.width * config.size({"n_shared_experts", "expert_shared_count"}),
  };
  return std::make_unique<MixtureOfExperts>(build, layer, experts,
                                            std::make_unique<FeedForward>(build, shared));
}

void add_draft_head(BuildContext& build, Decoder& decoder, const LatentAttention::Spec& attention,
                    const Rotary& rotary, Network& network) {
  const Name layer = decoder.layer(decoder.draft_layer());
  const Name own = layer + Name{"", "nextn."};
  const JoinedDraftInput::Names entry{own + "enorm", own + "hnorm", own + "eh_proj"};
  // colibri converts the indexers and the draft head apart, so one can come without the other.
  LatentAttention::allow_spare_indexer(build.weights, layer);
  if (!decoder.begin_draft_head(network, entry.projection + ".weight")) return;
  // A draft token is made outside any batch, so there is no other layer's choice to share.
  const Choice choice =
      LatentAttention::stores_indexer(build.weights, layer) ? Choice::kOwn : Choice::kLatest;
  network.draft_head.emplace(decoder.draft_head(
      std::make_unique<JoinedDraftInput>(build, entry, decoder.norm), layer,
      std::make_unique<LatentAttention>(build, layer, attention, rotary, choice),
      feed_forward(build, layer, false), own + Name{"shared_head.norm", "shared_head_norm"}));
}

}  // namespace

// GLM-5.2: sparse latent attention, in which a few layers choose the tokens for all.
Network build_glm_moe_dsa(BuildContext& build) {
  const Config& config = build.config;
  const RopeSettings rope(config);
  if (rope.is_scaled()) config.refuse("RoPE scaling in this family");
  if (!config.flag({"rope_interleave", ""}, true) ||
      !config.flag({"indexer_rope_interleave", ""}, true)) {
    config.refuse("RoPE that is not interleaved");
  }
  config.check(has_own_indexer(config, 0), "the first layer has no indexer");

  Decoder decoder(build);
  const auto attention = LatentAttention::Spec::read(config, decoder.norm);
  const Rotary rotary(build, {attention.rotary_size, rope.theta(),
                              rope.scaling(rope.theta(), attention.rotary_size / 2)});
  // A conversion may leave the indexers out. Until they would drop a token, nothing is lost.
  const bool indexed = LatentAttention::stores_indexer(build.weights, decoder.layer(0));

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    const Choice choice = indexed && has_own_indexer(config, i) ? Choice::kOwn : Choice::kShared;
    auto mixer = std::make_unique<LatentAttention>(build, layer, attention, rotary, choice);
    decoder.add_layer(std::move(mixer), feed_forward(build, layer, is_dense(config, i)));
  }
  Network network = decoder.finish();
  add_draft_head(build, decoder, attention, rotary, network);
  network.context = std::min(network.context, indexed ? kMaxEntries : attention.indexer.top_k);
  if (!indexed) {
    network.caveat = fmt::format(
        "the model has no indexer tensors, so its context ends at {} tokens; for more, use a "
        "conversion that has them",
        network.context);
  }
  return network;
}

}  // namespace spillway
