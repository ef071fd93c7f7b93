#include "bench/speed/forced_drafts.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/scheduling/online_admission.h"

namespace spillway {
namespace {

// About the share of English prose and of code that is beyond the commonest tokens.
constexpr double kRareShare = 0.08;

class ForcedRequest final : public Request {
 public:
  ForcedRequest(const Engine& engine, const SamplingOptions& sampling, const SpeedTest& test,
                double acceptance)
      : vocabulary_(engine.vocabulary()),
        acceptance_(acceptance),
        sampler_(sampling, {}),
        prompt_(std::max<size_t>(test.depth, 1)),
        answer_(1 + test.generate) {
    std::ranges::generate(prompt_, [&] { return random_token(); });
    std::ranges::generate(answer_, [&] { return random_token(); });
  }

  std::span<const Token> prompt() const override { return prompt_; }
  const Breakpoints& breakpoints() const override { return breakpoints_; }
  bool cancelled() const override { return false; }
  void on_start(const CacheHit& /*cache_hit*/) override {}
  TopLogits needed_logits(size_t tokens) const override { return {sampler_.needed_logits(tokens)}; }
  void on_end(std::exception_ptr failure) noexcept override { failure_ = failure; }

  void on_draft(std::span<Token> tokens) override {
    // These draws cover their range evenly, so that a short run has the right mean too.
    draw_ = std::fmod(draw_ + std::numbers::phi, 1);
    double chance = 1;
    for (size_t i = 0; i < tokens.size(); ++i) {
      chance *= acceptance_;
      const Token right = answer_[std::min(sampled_ + i, answer_.size() - 1)];
      tokens[i] = draw_ < chance ? right : static_cast<Token>((right + 1) % vocabulary_);
    }
  }

  std::optional<SampledToken> sample(std::span<const float> logits) override {
    sampler_.sample(logits);
    const Token token = answer_[sampled_++];
    return sampled_ < answer_.size() ? std::optional(SampledToken{token}) : std::nullopt;
  }

  size_t sampled() const { return sampled_; }
  void check() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Token random_token() {
    const bool is_rare = std::bernoulli_distribution(kRareShare)(random_);
    return static_cast<Token>(
        random_() %
        (is_rare ? vocabulary_ : std::min(vocabulary_, DraftVocabulary::kCommonTokens)));
  }

  size_t vocabulary_;
  double acceptance_;
  Sampler sampler_;
  std::mt19937 random_{std::random_device()()};
  std::vector<Token> prompt_;
  std::vector<Token> answer_;
  Breakpoints breakpoints_;
  size_t sampled_ = 0;
  double draw_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

DraftTiming time_forced_drafts(Engine& engine, const SamplingOptions& sampling,
                               const SpeedTest& test, double acceptance, const Progress& progress) {
  if (engine.setup().options.draft != 0 && engine.setup().model->draft_state_size() == 0) {
    throw Error("--draft needs an MTP head, and none is loaded; `bench synth --mtp` writes one");
  }
  OnlineAdmission admission;
  Scheduler scheduler(engine, admission, {.prefix_caching = false, .stop_on_failure = true});
  const auto request = std::make_shared<ForcedRequest>(engine, sampling, test, acceptance);
  scheduler.add(request);
  const auto run_until = [&](size_t tokens) {
    while (request->sampled() < tokens) {
      scheduler.step();
      if (scheduler.retire()) scheduler.notify_retired();
      request->check();
      progress(minus(request->sampled(), 1), test.generate);
    }
  };
  run_until(1);
  const ExpertStats before = engine.expert_stats();
  const Stopwatch running;
  run_until(1 + test.generate);
  return {{.seconds = running.seconds(), .experts = engine.expert_stats() - before},
          scheduler.draft_stats().passes};
}

}  // namespace spillway
