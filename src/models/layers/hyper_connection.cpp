#include "models/layers/hyper_connection.h"

#include "base/error.h"

namespace spillway {
namespace {

constexpr size_t kMaxRounds = 1000;

}  // namespace

HyperConnection::Spec HyperConnection::Spec::read(const Config& config, float norm_epsilon) {
  const size_t streams = config.size({"hc_mult", "hyper_connection.count"});
  if (streams != kResidualStreams) config.refuse(fmt::format("a residual of {} streams", streams));
  return {
      norm_epsilon, config.number({"hc_eps", "hyper_connection.epsilon"}),
      config.size({"hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations"}, {}, kMaxRounds)};
}

HyperConnection::HyperConnection(BuildContext& build, const Name& module, const Spec& spec,
                                 size_t weights)
    : spec_(spec),
      weights_(weights),
      logits_(Linear::precise(build.weights, module + Name{"_fn", "_fn.weight"}, weights,
                              kResidualStreams * build.shape.hidden)),
      scales_(build.weights.vector(module + Name{"_scale", "_scale.weight"},
                                   weights == kStreamWeights ? 3 : 1)),
      bases_(build.weights.vector(module + Name{"_base", "_base.weight"}, weights)),
      normalized_(Scratch(build.shape).add(kResidualStreams * build.shape.hidden)) {
  build.shape.streams = kResidualStreams;
  build.shape.carry(kStreamWeights);
}

void HyperConnection::merge(const ForwardContext& pass) const {
  Device& device = pass.device;
  const Rows weights = pass.carried.columns(0, weights_);
  for (const Tile& tile : pass.tiles) {
    device.rms_norm(tile.of(pass.residual), nullptr, spec_.norm_epsilon, normalized_.in(tile));
    logits_.apply(device, normalized_.in(tile), tile.of(weights));
  }
  device.weigh_streams(weights, {scales_.data, bases_.data, spec_.epsilon, spec_.rounds});
  device.merge_streams(pass.residual, weights, pass.input);
}

void HyperConnection::spread(const ForwardContext& pass) const {
  pass.device.spread_streams(pass.output, pass.carried.columns(0, weights_), pass.residual);
}

}  // namespace spillway
