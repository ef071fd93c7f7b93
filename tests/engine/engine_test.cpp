#include "engine/engine.h"

#include <gtest/gtest.h>

#include "engine/tiny_runs.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

class EngineTest : public testing::Test {
 protected:
  // The last token's logits, from nothing.
  Logits cold(const Tokens& tokens) { return cold_logits(engine, tokens); }

  TempDir folder;
  Checkpoint checkpoint{with_tiny_model(folder)};
  Engine engine{checkpoint, {.threads = 2, .prefill_chunk = 400}, {}};
};

TEST_F(EngineTest, SequencesInOneStepGetWhatTheyWouldAlone) {
  const std::vector<Tokens> prompts = {random_tokens(1, 1), random_tokens(300, 2),
                                       random_tokens(9, 3)};
  std::vector<Sequence> sequences;
  std::vector<StepItem> items;
  sequences.reserve(prompts.size());
  items.reserve(prompts.size());
  for (const Tokens& prompt : prompts) {
    items.push_back({&sequences.emplace_back(engine.new_sequence()), prompt, prompt.size()});
  }
  std::vector<Logits> last(prompts.size());
  const auto keep = [&](size_t item, size_t, std::span<const float> row) {
    last[item] = copy(row);
  };
  ASSERT_TRUE(engine.run({items, keep}));
  for (size_t i = 0; i < prompts.size(); ++i) EXPECT_EQ(last[i], cold(prompts[i]));
}

TEST_F(EngineTest, GeneratedTokensEqualPromptTokens) {
  const Tokens tokens = random_tokens(135, 1);
  Sequence sequence = engine.new_sequence();
  Logits logits = feed(engine, sequence, std::span(tokens).first(120));
  for (const Token token : std::span(tokens).subspan(120))
    logits = feed(engine, sequence, {&token, 1});
  EXPECT_EQ(logits, cold(tokens));
}

TEST_F(EngineTest, RefusesWhatItCannotRun) {
  EXPECT_ERROR(cold(random_tokens(2001, 1)), "2001 tokens > 2000 maximum");
  EXPECT_ERROR(cold({1, kTinyVocabulary}), "token id 50 is outside");
  EXPECT_ERROR(engine.check_prompt({}), "empty");
}

}  // namespace
}  // namespace spillway
