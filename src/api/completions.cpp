// OpenAI's completions.

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "api/api.h"
#include "api/chunk_writer.h"
#include "api/output_format.h"
#include "api/reading.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway::api {
namespace {

constexpr size_t kDefaultMaxTokens = 16;  // OpenAI's

void read_prompt(ChatRequest& request, const Field& prompt) {
  if (prompt.is_text()) {
    request.input = prompt.take_text();
    return;
  }
  if (!prompt.required().is_list()) prompt.reject("must be a string or an array");
  const std::vector<Field> items = prompt.items();
  if (!items.empty() && (items[0].is_text() || items[0].is_list())) {
    if (items.size() > 1) prompt.reject("must be one prompt; send a request for each");
    read_prompt(request, items[0]);
    return;
  }
  std::vector<Token> tokens;
  for (const Field& item : items) {
    const size_t id = item.count().value_or(0);
    if (id > std::numeric_limits<Token>::max()) item.reject("is not a token id");
    tokens.push_back(static_cast<Token>(id));
  }
  request.input = std::move(tokens);
}

size_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](uint8_t byte) { return (byte & 0xC0U) != 0x80; });
}

// The likeliest tokens, and the chosen one.
std::string spell_alternatives(const ScoredToken& token, float log_probability) {
  std::string members;
  bool has_chosen = false;
  for (const auto& [bytes, score] : token.alternatives) {
    append_item(members, spell_token(bytes) + ":" + spell_score(score));
    has_chosen = has_chosen || bytes == token.bytes;
  }
  if (!has_chosen) {
    append_item(members, spell_token(token.bytes) + ":" + spell_score(log_probability));
  }
  return "{" + members + "}";
}

std::string_view finish_reason(const Reply& reply) {
  return reply.finish_reason == FinishReason::kStop ? "stop" : "length";
}

class CompletionWriter final : public ChunkWriter {
 public:
  CompletionWriter(Envelope envelope, const Field& body, bool echoes, bool is_scored)
      : ChunkWriter(std::move(envelope), body, "text_completion"),
        echoes_(echoes),
        is_scored_(is_scored) {}

  void begin(std::span<const Token> prompt, const Tokenizer& tokenizer) override {
    if (echoes_) {
      Utf8Stream characters;
      for (const Token token : prompt) text_ += characters.push(tokenizer.bytes(token));
      text_ += characters.flush();
    }
    send_chunk("text", text_);
  }

  void on_score(const ScoredToken& token) override {
    const std::optional<float> score = token.log_probability;
    append_item(scores_.tokens, spell_token(token.bytes));
    append_item(scores_.chosen, score ? spell_score(*score) : "null");
    append_item(scores_.alternatives, score ? spell_alternatives(token, *score) : "null");
    append_item(scores_.offsets, std::to_string(characters_));
    characters_ += count_characters(token.bytes);
  }

  void on_event(const Event& event) override {
    text_ += event.text;
    send_chunk("text", event.text);
  }

  void keep_alive() override { send_chunk("text", ""); }

  void end(const Reply& reply) override {
    send_chunk("text", "", finish_reason(reply));
    close_stream(reply);
  }

  std::string body(const Reply& reply) override {
    return whole("text_completion", "text", std::move(text_), finish_reason(reply), reply);
  }

 private:
  struct Scores {
    std::string tokens, chosen, alternatives, offsets;
  };

  std::string take_scores() override {
    if (!is_scored_) return "null";
    const Scores scores = std::exchange(scores_, {});
    return fmt::format(
        R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
        scores.tokens, scores.chosen, scores.alternatives, scores.offsets);
  }

  bool echoes_;
  bool is_scored_;
  std::string text_;
  Scores scores_;
  size_t characters_ = 0;  // of the tokens that have been scored
};

}  // namespace

Translation translate_completion(const Field& body, Envelope envelope) {
  refuse_if_set(body["suffix"], "write the model's own fill-in markers in the prompt");
  ChatRequest request = read_options(body, "max_tokens", "stop");
  read_prompt(request, body["prompt"]);
  read_output_format(request.rules, body);
  if (!request.max_tokens) request.max_tokens = kDefaultMaxTokens;

  const bool echoes = body["echo"].flag().value_or(false);
  if (const Field count = body["logprobs"]) {
    request.logprobs = LogprobOptions{.alternatives = read_alternatives(count), .prompt = echoes};
  }
  auto writer = std::make_unique<CompletionWriter>(std::move(envelope), body, echoes,
                                                   request.logprobs.has_value());
  return {std::move(request), std::move(writer)};
}

}  // namespace spillway::api
