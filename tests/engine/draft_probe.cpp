// Reads a case as JSON on stdin, and writes JSON. With "following", that is the draft head's logits
// after the prompt and each of those tokens. Otherwise it compares answers with and without drafts.

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <vector>

#include "device/cuda/open.h"
#include "engine/scheduling/async_scheduler.h"
#include "engine/test_request.h"

namespace spillway {
namespace {

using Tokens = std::vector<Token>;

EngineOptions options_for(const Json& given, size_t draft) {
  return {.threads = 1,
          .context = 1024,
          .prefill_chunk = given.value("chunk", size_t{64}),
          .draft = draft,
          .dense = given.value("int4", false) ? Quantization::kInt4 : Quantization::kNone,
          .reference = given.value("reference", false),
          .device = given.value("gpu", false) ? DeviceChoice::kGpu : DeviceChoice::kCpu,
          .open_gpu = cuda::open};
}

// Runs all but the last of the tokens from nothing, and drafts from there.
void draft_after(Engine& engine, std::span<const Token> tokens, OnDraft on_draft,
                 const DraftVocabulary& vocabulary = {}) {
  Sequence sequence = engine.new_sequence();
  std::vector<float> seed(engine.setup().model->draft_state_size());
  while (sequence.length() + 1 < tokens.size()) {
    const auto rest = tokens.subspan(sequence.length());
    const size_t rows = std::min(rest.size() - 1, engine.setup().plan.prefill_chunk);
    const BatchItem item{&sequence, rest.first(rows), 0};
    const auto accepted = [&](size_t /*item*/) { return AcceptedTokens{rows, rest[rows], seed}; };
    engine.run({.items = {&item, 1}, .accepted = accepted});
  }
  sequence.reserve(kMaxDraft);
  engine.draft(sequence, seed, tokens.back(), on_draft, SIZE_MAX, vocabulary);
}

Json head_logits(const Checkpoint& checkpoint, const Json& given) {
  Engine engine(checkpoint, options_for(given, 1), {});
  const Tokens following = given.at("following");
  Tokens tokens = given.at("prompt");
  tokens.push_back(following.front());
  Json rows = Json::array();
  if (engine.setup().model->draft_state_size() == 0) return rows;
  draft_after(engine, tokens,
              [&](std::span<const float> logits) {
                rows.push_back(std::vector(logits.begin(), logits.end()));
                return rows.size() < following.size() ? std::optional(following[rows.size()])
                                                      : std::nullopt;
              },
              {given.value("leading", SIZE_MAX), given.value("others", Tokens())});
  return rows;
}

Tokens draft_tokens_after(Engine& engine, const Tokens& tokens, size_t depth,
                          PromptLookup& lookup) {
  if (engine.setup().model->draft_state_size() == 0) {
    lookup.follow(tokens);
    return lookup.draft(tokens, depth);
  }
  Tokens drafted;
  draft_after(engine, tokens, [&](std::span<const float> logits) {
    drafted.push_back(likeliest(logits));
    return drafted.size() < depth ? std::optional(drafted.back()) : std::nullopt;
  });
  return drafted;
}

// A reply in which each step's first few guesses are right, as many as "right" says.
Tokens agreeable_reply(const Checkpoint& checkpoint, const Json& given) {
  const size_t depth = given.at("depth");
  Engine engine(checkpoint, options_for(given, depth), {});
  const Tokens prompt = given.at("prompt");
  Tokens tokens = prompt;
  tokens.push_back(prompt[0]);
  PromptLookup lookup;
  for (const size_t right : given.at("right")) {
    const Tokens drafted = draft_tokens_after(engine, tokens, depth, lookup);
    std::ranges::copy(std::span(drafted).first(right), std::back_inserter(tokens));
    // One from the prompt, so that there is always something to look up.
    tokens.push_back(right < depth && drafted[right] == prompt[1] ? prompt[2] : prompt[1]);
  }
  return {tokens.begin() + std::ssize(prompt), tokens.end()};
}

Json compare(const Checkpoint& checkpoint, const Json& given) {
  const bool greedy = !given.contains("right");
  const Tokens reply =
      greedy ? Tokens(given.at("tokens").get<size_t>()) : agreeable_reply(checkpoint, given);
  DraftStats stats;
  const auto logits_with = [&](size_t draft) {
    Engine engine(checkpoint, options_for(given, draft), {});
    AsyncScheduler scheduler(engine, {.prefix_caching = false});
    const auto request = std::make_shared<TestRequest>(given.at("prompt").get<Tokens>(), reply);
    if (greedy) request->decide = likeliest;
    scheduler.submit(request);
    request->wait();
    stats = scheduler.status().drafts;
    return request->logits;
  };
  const auto plain = logits_with(0);
  const bool identical = logits_with(given.at("depth")) == plain;
  return {{"identical", identical}, {"drafted", stats.drafted}, {"accepted", stats.accepted}};
}

}  // namespace
}  // namespace spillway

int main() try {
  const auto given = spillway::Json::parse(std::cin);
  const spillway::Checkpoint checkpoint(given.at("model").get<std::string>());
  std::cout << (given.contains("following") ? spillway::head_logits(checkpoint, given)
                                            : spillway::compare(checkpoint, given));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
