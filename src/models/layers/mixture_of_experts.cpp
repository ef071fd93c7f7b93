#include "models/layers/mixture_of_experts.h"

#include <utility>
#include <vector>

#include "base/error.h"

namespace spillway {
namespace {

using Spec = MixtureOfExperts::Spec;

Name separate_name(const Name& layer, const Spec& spec, size_t expert, const std::string& part) {
  return layer + Name{fmt::format("{}{}.{}.weight", spec.separate, expert, part), ""};
}

std::vector<StoredExpert> locate_separate(const BuildContext& build, const Name& layer,
                                          const Spec& spec) {
  const size_t hidden = build.shape.hidden;
  std::vector<StoredExpert> experts;
  for (size_t i = 0; i < spec.router.experts; ++i) {
    const auto locate = [&](const std::string& part, size_t rows, size_t cols) {
      return build.weights.locate(separate_name(layer, spec, i, part), rows, cols);
    };
    experts.push_back({locate(spec.projections.gate, spec.width, hidden),
                       locate(spec.projections.up, spec.width, hidden),
                       locate(spec.projections.down, hidden, spec.width), spec.limit});
  }
  return experts;
}

// Each tensor holds all the experts. Where gate and up share one, an expert's gate rows come first.
std::vector<StoredExpert> locate_stacked(const BuildContext& build, const Name& layer,
                                         const Spec& spec) {
  const size_t hidden = build.shape.hidden;
  const auto stack = [&](const Name& name, size_t rows, size_t cols) {
    return build.weights.locate(layer + name, spec.router.experts * rows, cols);
  };
  const Name gate_up{spec.stacked_gate_up, "ffn_gate_up_exps.weight"};
  const bool fused = !build.config.is_gguf() || build.weights.contains(layer + gate_up);
  const size_t stride = fused ? 2 * spec.width : spec.width;
  const StoredMatrix gates =
      stack(fused ? gate_up : Name{"", "ffn_gate_exps.weight"}, stride, hidden);
  const StoredMatrix ups = fused ? gates : stack({"", "ffn_up_exps.weight"}, stride, hidden);
  const StoredMatrix downs = stack({spec.stacked_down, "ffn_down_exps.weight"}, hidden, spec.width);

  std::vector<StoredExpert> experts;
  experts.reserve(spec.router.experts);
  for (size_t i = 0; i < spec.router.experts; ++i) {
    experts.push_back({gates.slice_rows(i * stride, spec.width),
                       ups.slice_rows((i + 1) * stride - spec.width, spec.width),
                       downs.slice_rows(i * hidden, hidden), spec.limit});
  }
  return experts;
}

std::vector<StoredExpert> locate_experts(const BuildContext& build, const Name& layer,
                                         const Spec& spec) {
  const bool separate =
      build.weights.contains(separate_name(layer, spec, 0, spec.projections.gate));
  return separate ? locate_separate(build, layer, spec) : locate_stacked(build, layer, spec);
}

}  // namespace

MixtureOfExperts::MixtureOfExperts(BuildContext& build, const Name& layer, const Spec& spec,
                                   std::unique_ptr<FeedForward> shared_expert)
    : router_(build, layer, spec.router),
      shared_expert_(std::move(shared_expert)),
      pool_layer_(build.experts.add_layer(locate_experts(build, layer, spec))) {}

bool MixtureOfExperts::streams(const ForwardContext& pass) const {
  return pass.experts.streams(pass.phase, pass.tokens.size() * router_.top_k());
}

void MixtureOfExperts::prefetch_known(const ForwardContext& pass) const {
  if (pool_layer_ == 0) pass.experts.begin_batch(pass.tokens.size(), router_.top_k());
  // A prompt's experts stream through in order, and would only flush the cache if read sooner.
  if (streams(pass)) return;
  router_.for_each_known_expert(
      pass.tokens, [&](uint32_t expert) { pass.experts.prefetch(pool_layer_, expert); });
}

void MixtureOfExperts::prefetch_predicted(const ForwardContext& pass,
                                          FunctionRef<Rows()> rough_x) const {
  if (router_.has_table() || streams(pass)) return;
  pass.experts.prefetch_predicted(pool_layer_, [&] { return router_.route(pass, rough_x()); });
}

bool MixtureOfExperts::forward_on_gpu(const ForwardContext& pass, Rows x, Rows y) const {
  if (pass.tiles.size() > 1 ||
      !pass.experts.routes_on_gpu(pool_layer_, x.count, router_.top_k(), pass.phase)) {
    return false;
  }
  std::optional<ExpertWeights> shared;
  const Linear* shared_gate = nullptr;
  if (shared_expert_) {
    shared = shared_expert_->as_expert();
    if (!shared || !ExpertTable::accepts(shared->gate.format, shared->up.format)) return false;
    if (const auto& gate = shared_expert_->output_gate()) shared_gate = &*gate;
  }

  ExpertLayer layer = router_.score(pass, x, shared_gate);
  layer.shared = shared ? &*shared : nullptr;
  layer.y = y;
  if (pass.force_routes) {
    const std::span<Route> forced = pass.routes.first(x.count * router_.top_k());
    pass.force_routes(pool_layer_, forced);
    layer.named = forced;
  }
  pass.experts.run_on_gpu(pool_layer_, layer, pass.on_routes);
  return true;
}

void MixtureOfExperts::forward(const ForwardContext& pass, Rows x, Rows y) const {
  if (forward_on_gpu(pass, x, y)) return;
  // The shared expert fills the first wait: a GPU's for the host, or else the CPU's for the disk.
  bool has_run = false;
  const auto run_shared = [&] {
    if (std::exchange(has_run, true)) return;
    if (shared_expert_) {
      shared_expert_->forward(pass, x, y);
    } else {
      pass.device.zero(y.data, y.count * y.stride * sizeof(float));
    }
  };
  const std::span<Route> routes = router_.route(pass, x, run_shared);
  if (pass.force_routes) pass.force_routes(pool_layer_, routes);
  if (pass.on_routes) pass.on_routes(pool_layer_, routes);
  pass.experts.submit(pool_layer_, x, routes, pass.phase);
  run_shared();
  pass.experts.finish(y);
}

}  // namespace spillway
