// scripted_probe MODEL [OPTIONS]: the real server over a SchedulerInterface that plays a script in
// place of a model. It prints its URL, then answers each line of JSON on stdin with one on stdout,
// until stdin ends. support/servers.py describes the lines.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <iostream>
#include <list>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/stopwatch.h"
#include "server/server.h"

namespace spillway {
namespace {

// The script's token is far the likeliest. If a constraint forbids it, the turn ends as it can.
constexpr float kScriptLogit = 120;
constexpr float kStopLogit = 80;
constexpr float kCloserLogit = 40;
constexpr uint64_t kSmallestBudget = 64 * kMiB;

struct Step {
  std::string text = "OK";
  std::string reasoning;
  std::string when;
  bool raw = false;
  size_t cached = 0;
  int64_t diverged_at = -1;
  int64_t hold_at = -1;
  int64_t fail_at = -1;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Step, text, reasoning, when, raw, cached,
                                                diverged_at, hold_at, fail_at)

// Synthetic: the most used experts of each layer are in the fastest tiers.
std::shared_ptr<const ExpertMap> make_map(size_t layers, size_t width) {
  using enum ExpertMap::Tier;
  const auto map = std::make_shared<ExpertMap>(width);
  for (size_t id = 0; id < layers * width; ++id) {
    const size_t rank = (37 * id + 11 * (id / width)) % width;
    const ExpertMap::Tier below_vram = rank < width / 2 ? kRam : kDisk;
    map->tiers.push_back(rank < width / 8 ? kVram : below_vram);
    map->usage.push_back(rank < width * 3 / 4 ? 0.5F / static_cast<float>(1 + rank) : 0);
  }
  return map;
}

class ScriptedScheduler final : public SchedulerInterface {
 public:
  ScriptedScheduler(const ChatModel& model, std::shared_ptr<const ExpertMap> map)
      : model_(model), map_(std::move(map)) {}

  size_t context() const override { return context_; }

  void submit(std::shared_ptr<Request> job) override {
    std::string prompt;
    for (const Token token : job->prompt()) prompt += model_.tokenizer().bytes(token);
    const std::scoped_lock lock(mutex_);
    Step step;
    if (!script_.empty() && prompt.find(script_.front().when) != std::string::npos) {
      step = script_.front();
      script_.pop_front();
    }
    prompts_.push_back({{"text", prompt}, {"likely", job->breakpoints().likely}});
    ++running_;
    std::erase_if(jobs_, [](const std::future<void>& ended) {
      return ended.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    jobs_.push_back(std::async(std::launch::async, [this, job = std::move(job), step, prompt] {
      std::exception_ptr failure;
      try {
        play(*job, step, prompt);
      } catch (...) {
        failure = std::current_exception();
      }
      --running_;
      job->on_end(failure);
    }));
  }

  // A token is said to take 10 ms, most of them on the disk.
  SchedulerStatus status() const override {
    const uint64_t tokens = generated_;
    const double milliseconds = static_cast<double>(tokens) / 1000;
    return {.devices = "scripted",
            .context = context_,
            .ram = {.budget = ram_, .weights = 3, .experts = 2, .state = 1},
            .experts = {.hits = 3, .misses = 1, .bytes_read = 4096},
            .expert_map = map_,
            .work = {.at_seconds = since_start_.seconds(),
                     .prefill_tokens = static_cast<double>(prefilled_),
                     .decoded_tokens = tokens,
                     .decode = {.tokens = tokens,
                                .disk = 6 * milliseconds,
                                .experts = 2.5 * milliseconds,
                                .sampling = 0.5 * milliseconds,
                                .layers = milliseconds}},
            .running = running_};
  }

  void set_budgets(const Budgets& budgets) override {
    if (budgets.vram) throw Error("there is no GPU");
    if (budgets.ram < kSmallestBudget) throw Error("that is too little RAM");
    ram_ = budgets.ram.value_or(ram_);
  }

  Json obey(const Json& order) {
    const std::scoped_lock lock(mutex_);
    if (order.contains("script")) {
      script_ = nlohmann::json(order["script"]).get<std::deque<Step>>();
      prompts_.clear();
      breakpoints_ = 0;
    }
    context_ = order.value("context", context_.load());
    holding_ = order.value("holding", holding_.load());
    return {
        {"prompts", prompts_}, {"unplayed", script_.size()}, {"landmarks", breakpoints_.load()}};
  }

 private:
  void play(Request& job, const Step& step, const std::string& prompt) {
    CacheHit cache_hit{.tokens = step.cached};
    if (step.diverged_at >= 0) cache_hit.diverged_at = step.diverged_at;
    job.on_start(cache_hit);
    const size_t fresh = job.prompt().size() - step.cached;
    job.on_prefill(static_cast<double>(fresh) / 2, fresh);
    prefilled_ += fresh;
    for (size_t i = 0; job.scores_prompt() && i + 1 < job.prompt().size(); ++i) {
      job.on_prompt_logits(i, logits_for(job.prompt()[i + 1]));
    }

    const bool reasons = !step.raw && prompt.ends_with("<think>\n");
    std::vector<Token> tokens = model_.tokenizer().encode(
        reasons ? step.reasoning + "\n</think>\n\n" + step.text : step.text);
    tokens.push_back(model_.config().stop_tokens.front());
    size_t played = 0;
    for (int64_t chosen = 0; !job.cancelled(); ++chosen) {
      while (chosen == step.hold_at && holding_ && !job.cancelled()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
      if (job.cancelled()) return;
      if (chosen == step.fail_at) throw Error("the script failed at \"{}\"", step.text);
      const std::optional<Request::SampledToken> choice = job.sample(logits_for(tokens.at(played)));
      if (!choice) return;
      ++generated_;
      if (choice->breakpoint) ++breakpoints_;
      if (choice->token == tokens[played]) ++played;
    }
  }

  std::vector<float> logits_for(Token scripted) const {
    std::vector<float> logits(model_.tokenizer().size());
    for (const char* closer : {"\"", "}", "]", "<"}) {
      if (const auto token = model_.tokenizer().find(closer)) logits[*token] = kCloserLogit;
    }
    logits[model_.config().stop_tokens.front()] = kStopLogit;
    logits[scripted] = kScriptLogit;
    return logits;
  }

  const ChatModel& model_;
  std::shared_ptr<const ExpertMap> map_;
  Stopwatch since_start_;
  std::atomic<uint64_t> prefilled_ = 0;
  std::atomic<uint64_t> generated_ = 0;
  std::atomic<size_t> context_ = 262144;
  std::atomic<uint64_t> ram_ = kGiB;
  std::atomic<bool> holding_ = true;
  std::atomic<size_t> running_ = 0;
  std::atomic<size_t> breakpoints_ = 0;
  std::mutex mutex_;
  std::deque<Step> script_;
  std::vector<Json> prompts_;
  std::list<std::future<void>> jobs_;  // last, so that they end first
};

void run(const char* folder, const Json& settings) {
  const Checkpoint checkpoint(folder);
  const ChatModel model(checkpoint);
  const auto [layers, width] = settings.value("experts", std::pair<size_t, size_t>());
  ScriptedScheduler scheduler(model, make_map(layers, width));
  CallMemory calls;
  const ChatService chat(model, scheduler, calls, false);

  server::Options options{.port = 0, .model_name = settings.value("name", "scripted")};
  options.api_key = settings.value("api_key", "");
  options.queue = settings.value("queue", options.queue);
  options.allowed_origins = settings.value("origins", options.allowed_origins);
  if (settings.value("private", false)) options.logging = server::Logging::kPrivate;
  if (settings.value("log_prompts", false)) options.logging = server::Logging::kPrompts;
  options.keep_alive =
      std::chrono::milliseconds(settings.value("keep_alive_ms", options.keep_alive.count()));
  server::Server server(options);
  server.report_loading(1, 4);
  if (!settings.value("loading", false)) server.serve(chat);

  std::cout << server.url() << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    const Json order = Json::parse(line);
    if (order.value("loaded", false)) server.serve(chat);
    const Json report = scheduler.obey(order);
    std::cout << report.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace spillway

int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("scripted"));
  spillway::run(argv[1], spillway::Json::parse(argc > 2 ? argv[2] : "{}"));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
