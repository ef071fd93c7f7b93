#include "bench/speed/feeder.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/stopwatch.h"

namespace spillway {
namespace {

// The pages are written so that they are really in RAM, and with noise so that sparse attention
// chooses scattered entries.
Sequence synthetic_context(Engine& engine, size_t depth) {
  constexpr size_t kPiece = 64 * kKiB;
  std::mt19937 random(depth);
  std::vector<uint16_t> halves(kPiece);
  for (uint16_t& half : halves) half = 0x3400 + (random() & 0x87FF);  // from 1/4 to 1, either sign

  Sequence sequence = engine.new_sequence();
  sequence.truncate(0);
  sequence.reserve(depth);
  for (size_t page = 0; page < ceil_div(depth, kPageTokens); ++page) {
    for (const auto& [device, data, bytes] : sequence.page_pieces(page)) {
      for (size_t at = 0; at < bytes; at += kPiece) {
        const auto noise = std::as_bytes(std::span(halves).subspan(random() % (kPiece / 2)));
        device->upload(noise.first(std::min(kPiece, bytes - at)), data + at);
      }
    }
  }
  sequence.commit(depth);
  return sequence;
}

double& time_of(ModelPart part, PartTimes& times) {
  if (part == ModelPart::kMixer) return times.mixers;
  return part == ModelPart::kFeedForward ? times.feed_forwards : times.head;
}

}  // namespace

Feeder::Feeder(Engine& engine, const SamplingOptions& sampling, size_t depth,
               const RoutingTrace* routing, Progress progress)
    : engine_(engine), sampling_(sampling), depth_(depth), progress_(std::move(progress)) {
  if (!routing) return;
  const Model& model = *engine.setup().model;
  replay_.emplace(*routing, model.experts().experts_per_layer(), model.routes_per_token());
}

Timing Feeder::time(size_t steps, size_t tokens, bool waits_for_gpu) {
  Sequence sequence = synthetic_context(engine_, depth_);
  Accelerator* gpu = engine_.setup().hardware.gpu.get();
  const auto activity = [gpu] { return gpu ? gpu->activity() : Accelerator::Activity{}; };
  Sampler sampler(sampling_, {});
  std::vector<Token> ids(tokens);
  BatchItem item{&sequence, ids};
  const size_t first_token = fed_;
  const ExpertStats before = engine_.expert_stats();
  const Accelerator::Activity gpu_before = activity();
  const Stopwatch running;
  Timing timing;

  const auto sample = [&](size_t, size_t, std::span<const float> logits) {
    sampler.sample(logits);
  };
  // It stays empty without a trace, because a GPU does more work for routes that are forced.
  ForwardBatch::ForceRoutes reroute;
  if (replay_) {
    reroute = [&](size_t layer, std::span<Route> routes) {
      replay_->rewrite(first_token + sequence.length() - depth_, layer, routes);
    };
  }
  const auto clock_part = [&](ModelPart part, double share) {
    if (gpu && waits_for_gpu) gpu->wait(gpu->record(Accelerator::StreamId::kCompute));
    const double part_began = std::exchange(timing.seconds, running.seconds());
    time_of(part, timing.parts) += timing.seconds - part_began;
    progress_(fed_ - first_token + std::lround(share * static_cast<double>(tokens)),
              steps * tokens);
  };
  for (size_t i = 0; i < steps; ++i, fed_ += tokens) {
    for (Token& id : ids) id = static_cast<Token>(random_() % engine_.vocabulary());
    item.needed = {sampler.needed_logits(1)};
    engine_.run_in_chunks(item, sample, clock_part, reroute);
  }
  timing.experts = engine_.expert_stats() - before;
  const Accelerator::Activity gpu_after = activity();
  timing.gpu = {gpu_after.kernels - gpu_before.kernels,
                gpu_after.host_waits - gpu_before.host_waits};
  return timing;
}

}  // namespace spillway
