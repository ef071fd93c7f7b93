#include "chat/generate.h"

#include <random>
#include <utility>

#include "base/error.h"
#include "chat/generation.h"

namespace spillway {
namespace {

constexpr std::chrono::milliseconds kPatience{50};

std::string new_call_id() {
  std::random_device random;
  return fmt::format("call_{:08x}{:08x}{:08x}", random(), random(), random());
}

// Passes a generation's updates on to its observer, and gathers the reply as the observer saw it.
class ReplyCollector {
 public:
  ReplyCollector(Generation& generation, const Observer& observer)
      : generation_(generation), observer_(observer) {}
  ReplyCollector(const ReplyCollector&) = delete;
  ReplyCollector& operator=(const ReplyCollector&) = delete;
  ~ReplyCollector() { generation_.cancel(); }

  Reply read() {
    const bool ended = read_to_end();
    Reply reply = generation_.tally();
    if (!ended) reply.finish_reason = FinishReason::kCancelled;
    reply.text = std::move(text_);
    reply.reasoning = std::move(reasoning_);
    reply.calls = std::move(calls_);
    return reply;
  }

 private:
  bool read_to_end() {
    while (!observer_.cancelled()) {
      for (Generation::Update& update : generation_.collect(kPatience)) {
        if (const auto* ended = std::get_if<Generation::Ended>(&update)) {
          if (ended->failure) std::rethrow_exception(ended->failure);
          return true;
        }
        std::visit([this](auto& item) { this->take(item); }, update);
        if (observer_.cancelled()) return false;
      }
    }
    return false;
  }

  void take(const CacheHit& cache_hit) { observer_.on_start(cache_hit); }
  void take(const Generation::Prefilled& part) { observer_.on_prefill(part.done, part.total); }
  void take(const ScoredToken& token) { observer_.on_score(token); }
  static void take(const Generation::Ended& /*ended*/) {}

  void take(Event& event) {
    switch (event.kind) {
      case Event::Kind::kReasoning:
        reasoning_ += event.text;
        break;
      case Event::Kind::kText:
        text_ += event.text;
        break;
      case Event::Kind::kCall:
        event.call_id = new_call_id();
        calls_.push_back({event.call_id, event.text});
        break;
      case Event::Kind::kArguments:
        calls_.back().arguments += event.text;
        break;
    }
    observer_.on_event(event);
  }

  Generation& generation_;
  const Observer& observer_;
  std::string text_;
  std::string reasoning_;
  std::vector<ToolCall> calls_;
};

}  // namespace

Reply follow(Generation& generation, const Observer& observer) {
  return ReplyCollector(generation, observer).read();
}

void check_fits(const Prompt& prompt, size_t context) {
  if (prompt.tokens.empty()) throw Error("the prompt is empty; give some text");
  if (prompt.tokens.size() >= context) {
    throw Error(
        "the prompt has {} tokens, which leaves no room for an answer in a context of {}; "
        "shorten it or raise --context",
        prompt.tokens.size(), context);
  }
}

Reply generate(const ChatModel& model, SchedulerInterface& scheduler, const Prompt& prompt,
               const GenerationOptions& options, const Observer& observer) {
  check_fits(prompt, scheduler.context());
  const auto generation = std::make_shared<Generation>(
      model, [&scheduler] { return scheduler.context(); }, prompt, options,
      Generation::Delivery::kLive);
  scheduler.submit(generation);
  return follow(*generation, observer);
}

}  // namespace spillway
