#include <nlohmann/json.hpp>

#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/feed_forward.h"
#include "models/layers/gated_delta_net.h"
#include "models/layers/mixture_of_experts.h"

namespace spillway {
namespace {

bool has_full_attention(const Config& config, size_t layer) {
  const std::vector<std::string> types = config.texts({"layer_types", ""});
  if (layer < types.size()) return types[layer] == "full_attention";
  const Name recurrent{"", "attention.recurrent_layers"};
  if (config.has(recurrent)) return config.of_layer(recurrent, layer) == 0;
  // Ollama gives a recurrent layer no key heads.
  const Name key_heads{"", "attention.head_count_kv"};
  if (const Json* heads = config.find(key_heads); heads && heads->is_array()) {
    return config.of_layer(key_heads, layer) > 0;
  }
  return (layer + 1) % config.size({"full_attention_interval", "full_attention_interval"}, 4) == 0;
}

void refuse_variants(const Config& config) {
  if (!config.flag({"attn_output_gate", ""}, true)) config.refuse("attention with no output gate");
  if (!config.flag({"norm_topk_prob", "norm_top_k_prob"}, true)) {
    config.refuse("a router whose weights are not normalised, in this family");
  }
  // llama.cpp does not rotate the pairs of a fourth section in text.
  const std::vector<size_t> sections = config.indexes({"", "rope.dimension_sections"});
  if (sections.size() > 3 && sections[3] > 0) config.refuse("RoPE with a fourth section");
}

std::unique_ptr<Sublayer> feed_forward(BuildContext& build, const Name& layer) {
  const Config& config = build.config;
  if (config.count({"num_experts_per_tok", "expert_used_count"}) == 0) {
    return std::make_unique<FeedForward>(build, FeedForward::Spec::dense(config, layer));
  }
  const FeedForward::Spec shared{
      .prefix = layer + Name{"mlp.shared_expert.", "ffn_"},
      .gguf_suffix = "_shexp",
      .width =
          config.size({"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}),
      .output_gate = layer + Name{"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
  };
  const auto experts =
      MixtureOfExperts::Spec::read(config, {"moe_intermediate_size", "expert_feed_forward_length"});
  return std::make_unique<MixtureOfExperts>(build, layer, experts,
                                            std::make_unique<FeedForward>(build, shared));
}

void add_draft_head(BuildContext& build, Decoder& decoder, const Attention::Spec& attention,
                    Network& network) {
  const Name layer{"mtp.layers.0.", decoder.layer(decoder.draft_layer()).gguf};
  const Name own{"mtp.", layer.gguf + "nextn."};
  const JoinedDraftInput::Names entry{own + Name{"pre_fc_norm_embedding", "enorm"},
                                      own + Name{"pre_fc_norm_hidden", "hnorm"},
                                      own + Name{"fc", "eh_proj"}};
  if (!decoder.begin_draft_head(network, entry.projection + ".weight")) return;
  network.draft_head.emplace(
      decoder.draft_head(std::make_unique<JoinedDraftInput>(build, entry, decoder.norm), layer,
                         std::make_unique<Attention>(build, layer, attention),
                         feed_forward(build, layer), own + Name{"norm", "shared_head_norm"}));
}

}  // namespace

// Qwen3.5 to 3.8: Gated DeltaNet with gated attention every few layers, dense or with experts.
Network build_qwen3_5(BuildContext& build) {
  refuse_variants(build.config);
  Decoder decoder(build);
  // Norm weights are centred on zero. Converting to GGUF has added the 1 already.
  decoder.norm.offset = build.config.is_gguf() ? 0 : 1;
  decoder.names.feed_forward_norm.gguf = "post_attention_norm";

  auto attention = Attention::Spec::read(build, Rope::Pairing::kHalves, 0.25F);
  attention.head_norm = decoder.norm;
  attention.gated = true;
  const auto delta_net = GatedDeltaNet::Spec::read(build.config, decoder.norm.epsilon);

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    std::unique_ptr<Sublayer> mixer;
    if (has_full_attention(build.config, i)) {
      mixer = std::make_unique<Attention>(build, layer, attention);
    } else {
      mixer = std::make_unique<GatedDeltaNet>(build, layer, delta_net);
    }
    decoder.add_layer(std::move(mixer), feed_forward(build, layer));
  }
  Network network = decoder.finish();
  add_draft_head(build, decoder, attention, network);
  return network;
}

}  // namespace spillway
