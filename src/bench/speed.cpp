#include "bench/speed.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/stopwatch.h"

namespace spillway {
namespace {

// The pages are written so that they are really in RAM. What they hold does not change the work.
Sequence synthetic_context(Engine& engine, size_t depth) {
  Sequence sequence = engine.new_sequence();
  sequence.truncate(0);
  sequence.reserve(depth);
  const Setup& setup = engine.setup();
  for (uint8_t* page : sequence.paged({}).pages) {
    setup.device->zero(page, setup.model.state().page_bytes());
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
        total_(test.runs * (test.prompt + test.generate)) {}

  // Returns the seconds that `steps` steps of `tokens` random tokens take.
  double time(size_t steps, size_t tokens, ExpertStats& stats) {
    Sequence sequence = synthetic_context(engine_, depth_);
    std::vector<Token> ids(tokens);
    const StepItem item{&sequence, ids};
    const auto report = [&](double share) {
      if (progress_) progress_(fed_ + std::lround(share * static_cast<double>(tokens)), total_);
      return true;
    };
    const Step step{{&item, 1}, [](size_t, size_t, std::span<const float>) {}, report};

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
  std::mt19937 random_{std::random_device()()};
};

}  // namespace

std::optional<Spread> Spread::of(std::vector<double> samples) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  const double median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  return Spread{median, samples.front(), samples.back()};
}

SpeedResult measure_speed(Engine& engine, const SpeedTest& test, const Progress& progress) {
  engine.check_length(test.depth + std::max(test.prompt, test.generate));
  engine.wait_until_warm();

  Feeder feeder(engine, test, progress);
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
  return result;
}

}  // namespace spillway
