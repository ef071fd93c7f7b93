#include "models/layers/router.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using Spec = Router::Spec;

constexpr size_t kMaxExperts = 4096;
constexpr size_t kMaxTableWidth = 64;

// What config.json calls a way to score, and the number that a GGUF gives it.
struct ScoreName {
  const char* text;
  size_t number;
};
constexpr ScoreName kSigmoidName{"sigmoid", 2};
constexpr ScoreName kSqrtSoftplusName{"sqrtsoftplus", 4};

Name bias_name(const Name& layer, const Spec& spec) {
  return layer + Name{spec.module + spec.bias.value_or(""), "exp_probs_b.bias"};
}

}  // namespace

Spec Spec::read(const Config& config) {
  Name count{"num_local_experts", "expert_count"};
  for (const char* key : {"n_routed_experts", "num_experts"}) {
    if (config.has({key, ""})) count.safetensors = key;
  }
  const size_t experts = config.size(count, {}, kMaxExperts);
  return {experts, {config.size({"num_experts_per_tok", "expert_used_count"}, {}, experts)}};
}

Spec Spec::read(const Config& config, RouterRule::Score score) {
  const ScoreName name = score == RouterRule::Score::kSigmoid ? kSigmoidName : kSqrtSoftplusName;
  const size_t number = config.count({"", "expert_gating_func"});
  if (config.text({"scoring_func", ""}, name.text) != name.text ||
      (number != 0 && number != name.number)) {
    config.refuse(fmt::format("a router's scoring function other than {}", name.text));
  }
  if (config.count({"n_group", "expert_group_count"}) > 1) config.refuse("routing by groups");

  Spec spec = read(config);
  spec.rule.score = score;
  // A GGUF records this only if it is set.
  spec.rule.renormalize = config.flag({"norm_topk_prob", "expert_weights_norm"}, !config.is_gguf());
  spec.rule.scale = config.number({"routed_scaling_factor", "expert_weights_scale"});
  return spec;
}

Router::Router(BuildContext& build, const Name& layer, const Spec& spec)
    : rule_(spec.rule),
      logits_proj_(Linear::precise(build.weights,
                                   layer + Name{spec.module, "ffn_gate_inp"} + ".weight",
                                   spec.experts, build.shape.hidden)) {
  Scratch scratch(build.shape);
  logits_ = scratch.add(spec.experts);
  shared_logits_ = scratch.add(1);
  build.shape.routes = std::max(build.shape.routes, rule_.top_k);
  if (spec.table_rows > 0) {
    build.config.check(rule_.top_k <= kMaxTableWidth, "a token has too many experts");
    const Name name{spec.module + ".tid2eid", "ffn_gate_tid2eid.weight"};
    table_ = build.weights.locate_integers(layer + name, spec.table_rows, rule_.top_k);
    rule_.preset = true;
    // A bias only steers the choice, which the table has made.
    if (spec.bias) build.weights.allow_unread(bias_name(layer, spec));
  } else if (spec.bias) {
    bias_ = &build.weights.vector(bias_name(layer, spec), spec.experts);
  }
}

void Router::for_each_known_expert(std::span<const Token> tokens,
                                   FunctionRef<void(uint32_t)> visit) const {
  if (!table_) return;
  std::array<int64_t, kMaxTableWidth> room{};
  const std::span row = std::span(room).first(rule_.top_k);
  for (const Token token : tokens) {
    table_->read_row(token, row);
    for (const int64_t expert : row) {
      if (expert < 0 || std::cmp_greater_equal(expert, logits_.width)) {
        throw Error(
            "{}: token {} is routed to expert {}, which does not exist; use another release of the "
            "model",
            table_->bytes.file->path().string(), token, expert);
      }
      visit(static_cast<uint32_t>(expert));
    }
  }
}

RouterRule Router::loaded_rule() const {
  RouterRule rule = rule_;
  if (bias_) rule.bias = bias_->data;
  return rule;
}

std::span<Route> Router::preset_routes(const ForwardContext& pass, const Tile& tile) const {
  const auto routes = pass.routes.subspan(tile.first_row * top_k(), tile.rows * top_k());
  size_t next = 0;
  for_each_known_expert(pass.tokens.subspan(tile.first_row, tile.rows), [&](uint32_t expert) {
    routes[next] = {expert, static_cast<uint32_t>(next / top_k()), 0};
    ++next;
  });
  return routes;
}

ExpertLayer Router::score(const ForwardContext& pass, Rows x, const Linear* shared_gate) const {
  const Tile& tile = pass.tiles.front();
  ExpertLayer layer{.x = x, .logits = logits_.in(tile), .rule = loaded_rule()};
  if (table_) layer.named = preset_routes(pass, tile);
  if (shared_gate) {
    const Rows logits = shared_logits_.in(tile);
    Linear::apply_all(pass.device, x, logits_proj_.into(layer.logits), shared_gate->into(logits));
    layer.shared_logits = logits.data;
  } else {
    logits_proj_.apply(pass.device, x, layer.logits);
  }
  return layer;
}

std::span<Route> Router::route(const ForwardContext& pass, Rows x,
                               FunctionRef<void()> meanwhile) const {
  const RouterRule rule = loaded_rule();
  for (const Tile& tile : pass.tiles) {
    const std::span<Route> routes = preset_routes(pass, tile);
    logits_proj_.apply(pass.device, tile.of(x), logits_.in(tile));
    pass.device.route_meanwhile(logits_.in(tile), rule, routes, [&] {
      if (&tile == &pass.tiles.back()) meanwhile();
    });
    for (Route& route : routes) route.row += tile.first_row;
  }
  return pass.routes.first(x.count * rule.top_k);
}

}  // namespace spillway
