#include "bench/speed/speed.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <span>
#include <utility>

#include "base/error.h"
#include "bench/speed/feeder.h"
#include "bench/speed/forced_drafts.h"
#include "chat/chat_model.h"

namespace spillway {
namespace {

MissShares miss_shares(const ExpertStats& stats) {
  return {stats.gpu_uses() == 0 ? 0 : 1 - stats.vram_hit_rate(), 1 - stats.hit_rate()};
}

TokenTime divide(const Timing& timing, const MachineRates& rates, double tokens) {
  const ExpertStats& experts = timing.experts;
  const double disk = experts.misses > 0 ? experts.wait_seconds : 0;
  const double rest = timing.parts.feed_forwards - disk;
  const auto copied = static_cast<double>(experts.bytes_copied);
  const double copy = copied > 0 ? std::min(copied / rates.link, rest) : 0;
  return {disk / tokens, copy / tokens, (rest - copy) / tokens, timing.parts.mixers / tokens,
          timing.parts.head / tokens};
}

void drop_from_page_cache(const Checkpoint& checkpoint) {
  for (const auto& file : checkpoint.files()) {
    posix_fadvise(file->descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

// A plan refuses a budget that the process has already been over.
void forget_peak_memory() { std::ofstream("/proc/self/clear_refs") << 5; }

bool has_tokenizer(const Checkpoint& checkpoint, const std::filesystem::path& model) {
  return checkpoint.container() == Container::kGguf || exists(model / "tokenizer.json");
}

// One load of the model, and the runs that share it.
class Sitting {
 public:
  Sitting(Engine& engine, const SpeedTest& test, const MachineRates& rates, Progress progress)
      : engine_(engine),
        setup_(engine.setup()),
        test_(test),
        rates_(rates),
        sampling_(read_default_sampling(setup_.model->checkpoint())),
        progress_(std::move(progress)),
        feeder_(engine, sampling_, test.depth, test.routing, progress_) {}

  PhaseSpeed prefill() {
    PhaseSpeed phase = time(1, test_.prompt);
    const ExpertStats& experts = phase.experts;
    const double uses = static_cast<double>(experts.hits + experts.misses) /
                        static_cast<double>(std::max<size_t>(setup_.model->experts().size(), 1));
    phase.limit = prefill_limit(setup_, rates_, test_.prompt, uses, miss_shares(experts));
    return phase;
  }

  PhaseSpeed decode() {
    PhaseSpeed phase = test_.acceptance ? time_drafts(*test_.acceptance) : time(test_.generate, 1);
    const size_t context = test_.depth + test_.generate / 2;
    phase.limit = decode_limit(decode_traffic(setup_, miss_shares(phase.experts), context), rates_);
    return phase;
  }

 private:
  PhaseSpeed time(size_t steps, size_t tokens) {
    // Waiting for a GPU after each part slows it, so that takes a second pass, unless that would
    // find warm what should be cold.
    const bool twice = setup_.hardware.gpu && !test_.cold;
    const Timing timing = feeder_.time(steps, tokens, !twice);
    const Timing parted = twice ? feeder_.time(steps, tokens, true) : timing;
    const auto count = static_cast<double>(steps * tokens);
    PhaseSpeed phase{count / timing.seconds, {}, divide(parted, rates_, count), timing.experts};
    if (twice) {
      phase.gpu = {static_cast<double>(timing.gpu.kernels) / count,
                   static_cast<double>(timing.gpu.host_waits) / count};
    }
    return phase;
  }

  PhaseSpeed time_drafts(double acceptance) {
    const auto [timing, passes] =
        time_forced_drafts(engine_, sampling_, test_, acceptance, progress_);
    const auto count = static_cast<double>(test_.generate);
    return {.tps = count / timing.seconds,
            .experts = timing.experts,
            .tokens_per_pass = count / static_cast<double>(passes)};
  }

  Engine& engine_;
  const Setup& setup_;
  const SpeedTest& test_;
  MachineRates rates_;
  SamplingOptions sampling_;
  Progress progress_;
  Feeder feeder_;
};

class SpeedBench {
 public:
  SpeedBench(const SpeedSubject& subject, const SpeedTest& test, const Progress& progress)
      : subject_(subject), test_(test), progress_(progress) {}

  Conditions sit(std::span<SpeedRun> runs) {
    if (std::exchange(has_sat_, true)) forget_peak_memory();
    if (test_.cold) drop_from_page_cache(Checkpoint(subject_.model));
    const Stopwatch planning;
    const Checkpoint checkpoint(subject_.model);
    // No text is used, but a launch would have to load it.
    std::optional<ChatModel> text;
    if (test_.cold && has_tokenizer(checkpoint, subject_.model)) text.emplace(checkpoint);
    Setup setup = subject_.set_up(checkpoint);
    const double planning_seconds = planning.seconds();
    const MachineRates rates = measure_machine(setup);
    if (test_.cold) drop_from_page_cache(checkpoint);

    const Stopwatch loading;
    const std::unique_ptr<Engine> engine = subject_.load(std::move(setup));
    const double ready = planning_seconds + loading.seconds();
    engine->check_length(test_.depth +
                         std::max(test_.prompt, test_.generate + (test_.acceptance ? 2 : 0)));
    Sitting sitting(*engine, test_, rates, [this](uint64_t done, uint64_t) { report(done); });
    if (!test_.cold) engine->warm_up();

    for (SpeedRun& run : runs) {
      run.rates = rates;
      if (test_.prompt == 0) continue;
      const double tps = run.prefill.emplace(sitting.prefill()).tps;
      if (test_.cold) run.launch_seconds = ready + static_cast<double>(test_.prompt) / tps;
      fed_ += test_.prompt;
    }
    for (SpeedRun& run : runs) {
      if (test_.generate > 0) run.decode = sitting.decode();
      fed_ += test_.generate;
    }
    return Conditions::of(engine->setup());
  }

 private:
  void report(uint64_t of_phase) const {
    if (progress_) progress_(fed_ + of_phase, test_.runs * (test_.prompt + test_.generate));
  }

  const SpeedSubject& subject_;
  const SpeedTest& test_;
  const Progress& progress_;
  size_t fed_ = 0;
  bool has_sat_ = false;
};

void take_turns(SpeedBench& bench, const Peer& peer, const SpeedSubject& subject,
                const SpeedTest& test, SpeedResult& result) {
  const Checkpoint checkpoint(subject.model);
  if (checkpoint.container() != Container::kGguf) {
    throw Error("{}: llama-bench reads only GGUF; give such a file", subject.model.string());
  }
  const std::filesystem::path& file = checkpoint.files().front()->path();
  const auto peers_turn = [&](SpeedRun& run) {
    if (test.cold) drop_from_page_cache(checkpoint);
    run.peer = peer.run(file, test, result.conditions.threads);
  };
  for (size_t i = 0; i < test.runs; ++i) {
    if (i % 2 == 1) peers_turn(result.runs[i]);
    result.conditions = bench.sit({&result.runs[i], 1});
    if (i % 2 == 0) peers_turn(result.runs[i]);
  }
  result.peer_command = peer.command(file, test, result.conditions.threads);
}

}  // namespace

SpeedResult measure_speed(const SpeedSubject& subject, const SpeedTest& test, const Peer* peer,
                          const Progress& progress) {
  const LoadMeter load;
  SpeedBench bench(subject, test, progress);
  SpeedResult result{.runs = std::vector<SpeedRun>(test.runs)};
  if (peer) {
    take_turns(bench, *peer, subject, test, result);
  } else if (test.cold) {
    for (SpeedRun& run : result.runs) result.conditions = bench.sit({&run, 1});
  } else {
    result.conditions = bench.sit(result.runs);
  }
  result.other_load = load.so_far();
  return result;
}

}  // namespace spillway
