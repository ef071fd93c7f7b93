#include "bench/speed.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/stopwatch.h"
#include "bench/routing_replay.h"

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

class Feeder {
 public:
  Feeder(Engine& engine, const SpeedTest& test, const Progress& progress)
      : engine_(engine),
        depth_(test.depth),
        progress_(progress),
        total_(test.runs * (test.prompt + test.generate)) {
    if (!test.routing) return;
    const Model& model = *engine.setup().model;
    replay_.emplace(*test.routing, model.experts().experts_per_layer(), model.routes_per_token());
  }

  // Returns the seconds that `steps` steps of `tokens` random tokens take.
  double time(size_t steps, size_t tokens, ExpertStats& stats) {
    Sequence sequence = synthetic_context(engine_, depth_);
    std::vector<Token> ids(tokens);
    const StepItem item{&sequence, ids};
    const auto report = [&](double share) {
      if (progress_) progress_(fed_ + std::lround(share * static_cast<double>(tokens)), total_);
      return true;
    };
    const size_t first_token = fed_;
    const auto reroute = [&](size_t layer, std::span<Route> routes) {
      if (replay_) replay_->rewrite(first_token + sequence.length() - depth_, layer, routes);
    };
    const Step step{{&item, 1}, [](size_t, size_t, std::span<const float>) {}, report, reroute};

    const ExpertStats before = engine_.expert_stats();
    const Stopwatch running;
    for (size_t i = 0; i < steps; ++i, fed_ += tokens) {
      for (Token& id : ids) id = static_cast<Token>(random_() % engine_.vocabulary());
      engine_.run_in_chunks(step);
    }
    stats += engine_.expert_stats() - before;
    return running.seconds();
  }

 private:
  Engine& engine_;
  size_t depth_;
  const Progress& progress_;
  size_t total_;
  size_t fed_ = 0;
  std::optional<RoutingReplay> replay_;
  std::mt19937 random_{std::random_device()()};
};

MissRates miss_rates(const ExpertStats& stats) {
  return {stats.gpu_uses() == 0 ? 0 : 1 - stats.vram_hit_rate(), 1 - stats.hit_rate()};
}

void add_limits(const Setup& setup, const SpeedTest& test, const MachineRates& rates,
                SpeedResult& result) {
  if (test.prompt > 0) {
    const size_t possible = test.runs * std::max<size_t>(setup.model->experts().size(), 1);
    const double uses =
        static_cast<double>(result.prefill_experts.gpu_uses()) / static_cast<double>(possible);
    result.prefill_limit =
        prefill_limit(setup, rates, test.prompt, uses, miss_rates(result.prefill_experts));
  }
  if (test.generate > 0) {
    const size_t context = test.depth + test.generate / 2;
    result.decode_limit =
        decode_limit(decode_traffic(setup, miss_rates(result.decode_experts), context), rates);
  }
}

}  // namespace

std::optional<Spread> Spread::of(std::vector<double> samples) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  const double median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  return Spread{median, samples.front(), samples.back()};
}

SpeedResult measure_speed(Engine& engine, const SpeedTest& test, const MachineRates& rates,
                          const Progress& progress) {
  engine.check_length(test.depth + std::max(test.prompt, test.generate));
  Feeder feeder(engine, test, progress);
  engine.warm_up();

  SpeedResult result;
  std::vector<double> prefill_seconds;
  std::vector<double> prefill_rates;
  std::vector<double> decode_rates;
  for (size_t run = 0; run < test.runs && test.prompt > 0; ++run) {
    prefill_seconds.push_back(feeder.time(1, test.prompt, result.prefill_experts));
    prefill_rates.push_back(static_cast<double>(test.prompt) / prefill_seconds.back());
  }
  for (size_t run = 0; run < test.runs && test.generate > 0; ++run) {
    const double seconds = feeder.time(test.generate, 1, result.decode_experts);
    decode_rates.push_back(static_cast<double>(test.generate) / seconds);
  }
  result.prefill_tps = Spread::of(prefill_rates);
  result.ttft_s = Spread::of(prefill_seconds);
  result.decode_tps = Spread::of(decode_rates);
  add_limits(engine.setup(), test, rates, result);
  return result;
}

}  // namespace spillway
