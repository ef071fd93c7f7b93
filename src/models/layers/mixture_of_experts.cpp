#include "models/layers/mixture_of_experts.h"

#include <utility>
#include <vector>

#include "base/error.h"

namespace spillway {
namespace {

using Spec = MixtureOfExperts::Spec;

constexpr size_t kMaxExperts = 4096;

std::vector<StoredExpert> locate_separate(const Blueprint& plan, const Name& layer,
                                          const Spec& spec) {
  const size_t hidden = plan.shape.hidden;
  std::vector<StoredExpert> experts;
  for (size_t i = 0; i < spec.experts; ++i) {
    const Name expert = layer + Name{fmt::format("mlp.experts.{}.", i), ""};
    experts.push_back({plan.weights.locate(expert + "gate_proj.weight", spec.width, hidden),
                       plan.weights.locate(expert + "up_proj.weight", spec.width, hidden),
                       plan.weights.locate(expert + "down_proj.weight", hidden, spec.width)});
  }
  return experts;
}

// Each tensor holds all the experts. Where gate and up share one, an expert's gate rows come first.
std::vector<StoredExpert> locate_stacked(const Blueprint& plan, const Name& layer,
                                         const Spec& spec) {
  const size_t hidden = plan.shape.hidden;
  const auto stack = [&](const Name& name, size_t rows, size_t cols) {
    return plan.weights.locate(layer + name, spec.experts * rows, cols);
  };
  const Name gate_up{spec.stacked_gate_up, "ffn_gate_up_exps.weight"};
  const bool fused = !plan.config.is_gguf() || plan.weights.contains(layer + gate_up);
  const size_t stride = fused ? 2 * spec.width : spec.width;
  const StoredMatrix gates =
      stack(fused ? gate_up : Name{"", "ffn_gate_exps.weight"}, stride, hidden);
  const StoredMatrix ups = fused ? gates : stack({"", "ffn_up_exps.weight"}, stride, hidden);
  const StoredMatrix downs = stack({spec.stacked_down, "ffn_down_exps.weight"}, hidden, spec.width);

  std::vector<StoredExpert> experts;
  experts.reserve(spec.experts);
  for (size_t i = 0; i < spec.experts; ++i) {
    experts.push_back({gates.slice_rows(i * stride, spec.width),
                       ups.slice_rows((i + 1) * stride - spec.width, spec.width),
                       downs.slice_rows(i * hidden, hidden)});
  }
  return experts;
}

std::vector<StoredExpert> locate_experts(const Blueprint& plan, const Name& layer,
                                         const Spec& spec) {
  const bool separate = plan.weights.contains(layer + Name{"mlp.experts.0.gate_proj.weight", ""});
  return separate ? locate_separate(plan, layer, spec) : locate_stacked(plan, layer, spec);
}

}  // namespace

Spec Spec::read(const Config& config, const Name& width) {
  const Name count{config.has({"num_experts", ""}) ? "num_experts" : "num_local_experts",
                   "expert_count"};
  const size_t experts = config.size(count, {}, kMaxExperts);
  const size_t top_k = config.size({"num_experts_per_tok", "expert_used_count"}, {}, experts);
  return {experts, config.size(width), {top_k}};
}

MixtureOfExperts::MixtureOfExperts(Blueprint& plan, const Name& layer, const Spec& spec,
                                   std::unique_ptr<Layer> shared_expert)
    : rule_(spec.rule),
      router_(plan.weights, layer + Name{spec.router, "ffn_gate_inp"}, spec.experts,
              plan.shape.hidden),
      shared_expert_(std::move(shared_expert)),
      pool_layer_(plan.experts.add_layer(locate_experts(plan, layer, spec))),
      logits_(Scratch(plan.shape).add(spec.experts)) {
  plan.shape.routes = std::max(plan.shape.routes, rule_.top_k);
}

void MixtureOfExperts::forward(const Pass& pass, Rows x, Rows y) const {
  for (const Tile& tile : pass.tiles) {
    const auto routes = pass.routes.subspan(tile.first_row * rule_.top_k, tile.rows * rule_.top_k);
    router_.apply(pass.device, tile.of(x), logits_.in(tile));
    pass.device.route(logits_.in(tile), rule_, routes);
    for (Route& route : routes) route.row += tile.first_row;
  }
  const std::span<Route> routes = pass.routes.first(x.count * rule_.top_k);
  if (pass.on_routes) pass.on_routes(pool_layer_, routes);
  pass.experts.submit(pool_layer_, x, routes);
  if (shared_expert_) {
    shared_expert_->forward(pass, x, y);  // while the reads are under way
  } else {
    pass.device.zero(y.data, y.count * y.stride * sizeof(float));
  }
  pass.experts.finish(y);
}

}  // namespace spillway
