#include "chat/generate.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/stopwatch.h"

namespace spillway {
namespace {

// A head is often padded with rows that stand for no text.
std::span<const float> of_real_tokens(std::span<const float> logits, const Tokenizer& tokenizer) {
  return logits.first(std::min(logits.size(), tokenizer.size()));
}

}  // namespace

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::kStop:
      return "stop";
    case FinishReason::kLength:
      return "length";
    case FinishReason::kContextFull:
      return "context_full";
    case FinishReason::kCancelled:
      return "cancelled";
  }
  throw std::logic_error("unknown finish reason");
}

std::optional<double> Reply::prefill_rate() const {
  if (generated_tokens == 0) return std::nullopt;
  return static_cast<double>(prompt_tokens - cached_tokens) / first_token_seconds;
}

std::optional<double> Reply::decode_rate() const {
  if (generated_tokens < 2) return std::nullopt;
  return static_cast<double>(generated_tokens - 1) / decode_seconds;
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

Reply generate(const ChatModel& model, TokenSource& source, const Prompt& prompt,
               const GenerationOptions& options, const Observer& observer) {
  check_fits(prompt, source.context());
  Reply reply{.prompt_tokens = prompt.tokens.size()};
  Sampler sampler(options.sampling, prompt.tokens);
  ReplyParser parser(model.tokenizer(), prompt, options.stop, [&](const Event& event) {
    (event.kind == Event::Kind::kText ? reply.text : reply.reasoning) += event.text;
    observer.on_event(event);
  });

  const Stopwatch clock;
  const auto prefill = source.prefill(prompt.tokens, prompt.stable, [&](double done, size_t total) {
    observer.on_prefill(done, total);
    return !observer.cancelled();
  });
  reply.cached_tokens = prefill.reused;
  if (prefill.logits.empty()) return reply;

  reply.finish_reason = [&] {
    for (std::span<const float> logits = prefill.logits;;) {
      const Token token = sampler.sample(of_real_tokens(logits, model.tokenizer()));
      if (++reply.generated_tokens == 1) reply.first_token_seconds = clock.seconds();
      if (std::ranges::count(model.config().stop_tokens, token) > 0) return FinishReason::kStop;
      parser.push(token);
      if (parser.stopped()) return FinishReason::kStop;
      if (reply.generated_tokens == options.max_tokens) return FinishReason::kLength;
      if (reply.prompt_tokens + reply.generated_tokens == source.context()) {
        return FinishReason::kContextFull;
      }
      if (observer.cancelled()) return FinishReason::kCancelled;
      logits = source.advance(token);
    }
  }();
  reply.decode_seconds = clock.seconds() - reply.first_token_seconds;
  parser.finish();
  return reply;
}

}  // namespace spillway
