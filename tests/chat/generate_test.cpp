#include "chat/generate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "chat/conversation.h"
#include "chat/length_guard.h"
#include "chat/plain_text.h"
#include "chat/stop_strings.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

using testing::ElementsAre;

// Ids below 256 are the bytes themselves.
constexpr Token kEnd = 256;
constexpr Token kVocabulary = 259;

constexpr std::string_view kTemplate = R"({% for m in messages -%}
{{ m.role }}:{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}{{ m.content }}<|end|>
{%- endfor %}
{%- if add_generation_prompt %}assistant:{{ "<think>\n" if enable_thinking }}{% endif %})";

// Byte-level BPE shows the bytes that are not printable in Latin-1 as U+0100 onwards.
std::string tokenizer_json() {
  Json vocabulary;
  int next_spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool shown = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const Json symbol = Json::parse(fmt::format(R"("\u{:04x}")", shown ? byte : next_spare++));
    vocabulary[symbol.get<std::string>()] = byte;
  }
  return fmt::format(R"({{
    "added_tokens": [{{"id": 256, "content": "<|end|>", "special": true}},
                     {{"id": 257, "content": "<think>", "special": false}},
                     {{"id": 258, "content": "</think>", "special": false}}],
    "pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": false}},
    "decoder": {{"type": "ByteLevel"}},
    "model": {{"type": "BPE", "vocab": {}, "merges": []}}}})",
                     vocabulary.dump());
}

const std::filesystem::path& write_model(const TempDir& folder) {
  const std::string header = R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  folder.write("model.safetensors",
               static_cast<char>(header.size()) + std::string(7, '\0') + header + "1234");
  folder.write("config.json", R"({"eos_token_id": 256})");
  folder.write("tokenizer.json", tokenizer_json());
  folder.write("chat_template.jinja", kTemplate);
  return folder.path();
}

// Favours each token of its script in turn, and above all a padding row past the vocabulary.
struct ScriptedSource final : SchedulerInterface {
  size_t context() const override { return capacity; }
  SchedulerStatus status() const override { return {}; }
  void set_budgets(const Budgets& /*budgets*/) override {}

  void submit(std::shared_ptr<Request> job) override {
    sequence.assign(job->prompt().begin(), job->prompt().end());
    stable_tokens = job->breakpoints().stable;
    if (stalled) return;
    job->on_start({.tokens = 3});
    for (size_t position = 0;; ++position) {
      std::vector<float> logits(kVocabulary + 1);
      logits.back() = 2;
      logits.at(position < script.size() ? script[position] : kEnd) = 1;
      const std::optional<Request::SampledToken> choice = job->sample(logits);
      if (!choice) break;
      sequence.push_back(choice->token);
      EXPECT_LE(sequence.size(), capacity);
    }
    job->on_end(nullptr);
  }

  std::vector<Token> script;
  size_t capacity = 1000;
  bool stalled = false;
  size_t stable_tokens = 0;
  std::vector<Token> sequence;
};

struct Generate : testing::Test {
  Reply reply_with(std::vector<Token> script, const Prompt& prompt) {
    source.script = std::move(script);
    events.clear();
    observer.on_event = [this](const Event& event) { events.push_back(event.text); };
    return generate(model, source, prompt, options, observer);
  }

  Reply say(std::string_view script, bool think = false) {
    return reply_with(model.tokenizer().encode(script),
                      Conversation(model, {.think = think}).prompt_for("Hi"));
  }

  std::string decode(std::span<const Token> tokens) const {
    std::string text;
    for (const Token token : tokens) text += model.tokenizer().bytes(token);
    return text;
  }

  TempDir folder;
  Checkpoint checkpoint{write_model(folder)};
  ChatModel model{checkpoint};
  ScriptedSource source;
  GenerationOptions options{.sampling = {.temperature = 0}};
  Observer observer;
  std::vector<std::string> events;
};

TEST_F(Generate, EndsAtAStopToken) {
  const Reply reply = say("\n ok\n<|end|>more");
  EXPECT_EQ(reply.text, "\n ok\n");
  EXPECT_EQ(reply.finish_reason, FinishReason::kStop);
  EXPECT_EQ(reply.prompt_tokens, 18);
  EXPECT_EQ(reply.cache_hit.tokens, 3);
  EXPECT_EQ(reply.generated_tokens, 6);
  EXPECT_EQ(decode(source.sequence), "user:Hi<|end|>assistant:\n ok\n");
  EXPECT_EQ(decode(std::span(source.sequence).first(source.stable_tokens)), "user:Hi<|end|>");
}

TEST_F(Generate, NeverSplitsACharacter) {
  say("a한🌊");
  EXPECT_THAT(events, ElementsAre("a", "한", "🌊"));
  options.max_tokens = 3;
  EXPECT_EQ(say("a한").text, "a\uFFFD");
}

TEST_F(Generate, SplitsOffReasoningWhoeverOpensIt) {
  for (const bool prompt_opens : {false, true}) {
    const std::string opening = prompt_opens ? "" : "<think>\n";
    const Reply reply = say(opening + "a\n\nb\n</think>\n\n  c\n", prompt_opens);
    EXPECT_EQ(reply.reasoning, "a\n\nb");
    EXPECT_EQ(reply.text, "  c\n");
  }
}

TEST_F(Generate, MarkersOutOfPlaceAreText) {
  EXPECT_EQ(say("Write <think>a</think>").text, "Write <think>a</think>");
  EXPECT_EQ(say("a</think>b</think>c", true).text, "b</think>c");
}

TEST_F(Generate, AMarkerSpelledInPiecesIsAQuotation) {
  const std::string quoted = "a</think>b";
  const Reply reply = reply_with({quoted.begin(), quoted.end()},
                                 Conversation(model, {.think = true}).prompt_for("Hi"));
  EXPECT_EQ(reply.reasoning, quoted);
  EXPECT_EQ(reply.text, "");
}

TEST_F(Generate, ARawPromptHasNoMarkup) {
  const Reply reply =
      reply_with(model.tokenizer().encode("a</think>b"), model.raw_prompt("<|end|><think>"));
  EXPECT_EQ(reply.prompt_tokens, 2);
  EXPECT_EQ(reply.text, "a</think>b");
}

TEST_F(Generate, StopStringsEndTheTextButNotTheReasoning) {
  options.stop = {"END"};
  const Reply reply = say("END</think>ENENDx", true);
  EXPECT_EQ(reply.reasoning, "END");
  EXPECT_EQ(reply.text, "EN");
  EXPECT_EQ(reply.finish_reason, FinishReason::kStop);
  EXPECT_EQ(say("the EN").text, "the EN");
}

TEST_F(Generate, EndsAtItsLimits) {
  source.capacity = 21;
  const Reply full = say("abcdef");
  EXPECT_EQ(full.text, "abc");
  EXPECT_EQ(full.finish_reason, FinishReason::kContextFull);

  options.max_tokens = 2;
  const Reply cut = say("abcdef");
  EXPECT_EQ(cut.text, "ab");
  EXPECT_EQ(cut.finish_reason, FinishReason::kLength);

  source.capacity = 18;
  EXPECT_ERROR(say("a"), "18 tokens");
  EXPECT_ERROR(reply_with({}, model.raw_prompt("")), "empty");
}

TEST_F(Generate, CanBeCancelled) {
  observer.cancelled = [this] { return events.size() == 2; };
  const Reply partial = say("abcdef");
  EXPECT_EQ(partial.text, "ab");
  EXPECT_EQ(partial.finish_reason, FinishReason::kCancelled);

  source.stalled = true;
  observer.cancelled = [] { return true; };
  const Reply none = say("abcdef");
  EXPECT_EQ(none.generated_tokens, 0);
  EXPECT_EQ(none.finish_reason, FinishReason::kCancelled);
  EXPECT_EQ(none.prefill_rate(), std::nullopt);
}

TEST_F(Generate, ClosesTheReasoningWhenItsBudgetIsSpent) {
  options.reasoning_budget = 3;
  const Reply reply = say("abc-def", true);
  EXPECT_EQ(reply.reasoning, "abc");
  EXPECT_EQ(reply.text, "def");
}

TEST_F(Generate, HistoryKeepsReasoningApartAndContentAsText) {
  Conversation conversation(model, {.system = "S"});
  conversation.add_turn("<|end|>", say("why</think>so", true));
  const Prompt prompt = conversation.prompt_for("Q");
  EXPECT_EQ(decode(prompt.tokens),
            "system:S<|end|>user:<|end|><|end|>assistant:(why)so<|end|>user:Q<|end|>assistant:");
  EXPECT_EQ(std::ranges::count(prompt.tokens, kEnd), 4);

  conversation.clear();
  EXPECT_EQ(decode(conversation.prompt_for("Q").tokens), "system:S<|end|>user:Q<|end|>assistant:");
}

TEST_F(Generate, ALengthGuardAdmitsWhatFitsAndNoLongerText) {
  for (const std::string unit : {"a", "a🌊", "a\r\n", "a<think>"}) {
    std::string text;
    while (text.size() < 300'000) text += unit;
    const size_t tokens = model.tokenizer().encode(plain_text(text, "")).size();
    EXPECT_TRUE(LengthGuard(model.tokenizer(), {tokens}).admits(text)) << unit;
    EXPECT_ERROR(LengthGuard(model.tokenizer(), {tokens / 2}).check(text, "it"), "it is too long");
  }
}

TEST(StopStrings, GiveTheSameTextForEverySplit) {
  const std::string text = "aabaabcabcd";
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"abcd"}, "aabaabc"},
      {{"aabc"}, "aab"},
      {{"baabca", "bc"}, "aabaa"},
      {{"c", "abc"}, "aaba"},
      {{"cde", ""}, text}};
  for (const auto& [stops, expected] : cases) {
    for (size_t cuts = 0; cuts < size_t{1} << text.size(); ++cuts) {
      StopStrings filter(stops);
      std::string passed;
      std::string piece;
      for (size_t i = 0; i < text.size(); ++i) {
        piece += text[i];
        if ((cuts >> i) % 2 == 1) passed += filter.push(std::exchange(piece, {}));
      }
      passed += filter.push(piece);
      ASSERT_EQ(passed + filter.flush(), expected);
      ASSERT_EQ(filter.stopped(), expected != text);
    }
  }
}

TEST(PlainText, IsTheSameFromEveryEditor) {
  EXPECT_EQ(plain_text("\uFEFFa\r\nb\rc\r\n", "f"), "a\nb\rc\n");
  EXPECT_ERROR(plain_text("caf\xE9", "f"), "f: not UTF-8");
}

}  // namespace
}  // namespace spillway
