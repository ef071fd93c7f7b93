#include "chat/generation.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "chat/calls/call_syntax.h"
#include "chat/request_memory.h"
#include "engine/log_softmax.h"

namespace spillway {

Generation::Generation(const ChatModel& model, std::function<size_t()> context, Prompt prompt,
                       GenerationOptions options, Delivery delivery)
    : model_(model),
      context_(std::move(context)),
      prompt_(std::move(prompt)),
      options_(std::move(options)),
      delivery_(delivery),
      sampler_(options_.sampling, prompt_.tokens),
      parser_(model.tokenizer(), prompt_, options_.rules, options_.stop,
              [this](const Event& event) {
                check_.add(event);
                post(event);
              }),
      tally_{.prompt_tokens = prompt_.tokens.size()} {}

std::vector<Generation::Update> Generation::collect(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  posted_.wait_for(lock, patience, [this] { return !updates_.empty(); });
  return std::exchange(updates_, {});
}

void Generation::post(Update update) {
  {
    const std::scoped_lock lock(mutex_);
    updates_.push_back(std::move(update));
  }
  posted_.notify_one();
}

Reply Generation::tally() const {
  const std::scoped_lock lock(mutex_);
  return tally_;
}

// The server has already charged a live request's held_bytes() to its own quota.
size_t Generation::host_bytes() const {
  const bool is_live = delivery_ == Delivery::kLive;
  return generating_bytes(options_, context_(), model_.tokenizer().size(), is_live) +
         (is_live ? 0 : held_bytes(prompt_, options_, context_(), /*is_streamed=*/false));
}

void Generation::on_prefill(double done, size_t total) {
  if (delivery_ == Delivery::kLive) post(Prefilled{done, total});
}

void Generation::on_start(const CacheHit& cache_hit) {
  {
    const std::scoped_lock lock(mutex_);
    tally_.cache_hit = cache_hit;
    tally_.queue_seconds = clock_.seconds();
  }
  post(cache_hit);
  if (scores_prompt()) post(ScoredToken{std::string(model_.tokenizer().bytes(prompt().front()))});
}

void Generation::on_prompt_logits(size_t token, std::span<const float> logits) {
  post(score(prompt()[token + 1], logits));
}

TopLogits Generation::needed_logits(size_t tokens) const {
  if (options_.constraint || options_.logprobs) return {};
  return {sampler_.needed_logits(tokens), model_.tokenizer().size()};
}

std::optional<Request::SampledToken> Generation::sample(std::span<const float> logits) {
  if (options_.max_tokens == 0) return finish(FinishReason::kLength, false);
  const Token token = sample_token(logits);
  const bool is_stop = std::ranges::count(model_.config().stop_tokens, token) > 0;
  count(token, is_stop);
  // Clients that score a prompt drop the last logprob, so the stop token must supply one.
  if (options_.logprobs && (!is_stop || scores_prompt())) post(score(token, logits));
  if (is_stop) return finish(FinishReason::kStop, true);

  if (options_.constraint) options_.constraint->accept(token);
  const auto& calls = prompt_.markup.calls;
  // A syntax may have the same token in every tag.
  const bool opens_calls = calls && calls->open_token() == token && !parser_.in_calls();
  parser_.push(token);
  if (const auto reason = limit_reached()) return finish(*reason, false);
  return SampledToken{token, opens_calls};
}

void Generation::on_preempt() {
  sampler_.free_buffers();
  if (options_.constraint) options_.constraint->free_buffers();
}

Token Generation::sample_token(std::span<const float> logits) {
  const auto& markers = prompt_.markup.reasoning;
  const auto& budget = options_.reasoning_budget;
  if (markers && budget && parser_.in_reasoning() && tally_.reasoning_tokens >= *budget) {
    sampler_.accept(markers->close);
    return markers->close;
  }
  // A head is often padded with rows that stand for no text.
  logits = logits.first(std::min(logits.size(), model_.tokenizer().size()));
  return sampler_.sample(options_.constraint ? options_.constraint->mask(logits) : logits);
}

void Generation::count(Token token, bool is_stop) {
  const std::scoped_lock lock(mutex_);
  if (++tally_.generated_tokens == 1) tally_.first_token_seconds = clock_.seconds();
  tally_.decode_seconds = clock_.seconds() - tally_.first_token_seconds;
  if (is_stop) return;
  tally_.tokens.push_back(token);
  if (parser_.in_reasoning()) ++tally_.reasoning_tokens;
}

std::optional<FinishReason> Generation::limit_reached() const {
  if (parser_.stop_string()) return FinishReason::kStop;
  if (tally_.generated_tokens == options_.max_tokens) return FinishReason::kLength;
  if (tally_.prompt_tokens + tally_.generated_tokens >= context_()) {
    return FinishReason::kContextFull;
  }
  return std::nullopt;
}

std::nullopt_t Generation::finish(FinishReason reason, bool ended_turn) {
  parser_.finish(ended_turn);
  if (options_.rules.format && parser_.stop_string()) {
    throw SchemaViolation("a stop string cut the reply short of its format; leave that string out");
  }
  check_.finish(reason == FinishReason::kStop);
  const std::scoped_lock lock(mutex_);
  tally_.finish_reason = reason;
  tally_.stop_string = parser_.stop_string();
  return std::nullopt;
}

ScoredToken Generation::score(Token token, std::span<const float> logits) const {
  const Tokenizer& tokenizer = model_.tokenizer();
  const LogSoftmax normalized(logits);
  const auto log_probability = [&](Token id) { return static_cast<float>(normalized(id)); };
  const auto ids =
      std::views::iota(Token{0}, static_cast<Token>(std::min(logits.size(), tokenizer.size())));
  std::vector<Token> best(
      std::min<size_t>(options_.logprobs.value_or(LogprobOptions{}).alternatives, ids.size()));
  const auto logit = [&](Token id) { return logits[id]; };
  std::ranges::partial_sort_copy(ids, best, std::greater(), logit, logit);

  ScoredToken scored{std::string(tokenizer.bytes(token)), log_probability(token)};
  for (const Token id : best) {
    scored.alternatives.push_back({std::string(tokenizer.bytes(id)), log_probability(id)});
  }
  return scored;
}

}  // namespace spillway
