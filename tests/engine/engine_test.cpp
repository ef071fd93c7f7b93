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
  std::vector<BatchItem> items;
  sequences.reserve(prompts.size());
  items.reserve(prompts.size());
  for (const Tokens& prompt : prompts) {
    items.push_back({&sequences.emplace_back(engine.new_sequence()), prompt, prompt.size()});
  }
  std::vector<Logits> last(prompts.size());
  const auto keep = [&](size_t item, size_t, std::span<const float> row) {
    last[item] = copy(row);
  };
  ASSERT_NO_THROW(engine.run({items, keep}));
  for (size_t i = 0; i < prompts.size(); ++i) EXPECT_EQ(last[i], cold(prompts[i]));
}

TEST_F(EngineTest, ALogitIsTheSameHoweverManyAreWanted) {
  const Tokens tokens = random_tokens(390, 4);
  const auto wanting = [&](size_t outputs) {
    std::vector<Logits> rows;
    Sequence silent = engine.new_sequence();
    Sequence sequence = engine.new_sequence();
    const std::vector<BatchItem> items{{&silent, std::span(tokens).first(7), 0},
                                       {&sequence, tokens, outputs}};
    engine.run(
        {items, [&](size_t, size_t, std::span<const float> row) { rows.push_back(copy(row)); }});
    return rows;
  };
  const std::vector<Logits> all = wanting(tokens.size());
  for (const int outputs : {0, 1, 2, 300}) {
    EXPECT_EQ(wanting(outputs), std::vector(all.end() - outputs, all.end()));
  }
}

TEST_F(EngineTest, GeneratedTokensEqualPromptTokens) {
  const Tokens tokens = random_tokens(135, 1);
  Sequence sequence = engine.new_sequence();
  Logits logits = feed(engine, sequence, std::span(tokens).first(120));
  for (const Token token : std::span(tokens).subspan(120))
    logits = feed(engine, sequence, {&token, 1});
  EXPECT_EQ(logits, cold(tokens));
}

TEST_F(EngineTest, APassMayBeAdvancedBetweenOthersAndDestroyingItCancelsIt) {
  Engine shared(checkpoint, {.threads = 2, .prefill_chunk = 400, .parallel = 2}, {});
  const auto busy = shared.memory().mark_busy();
  const Tokens prompt = random_tokens(300, 1);
  Sequence sequence = shared.new_sequence();
  const BatchItem item{&sequence, prompt};
  Logits last;
  const ForwardBatch batch{{&item, 1},
                           [&](size_t, size_t, std::span<const float> row) { last = copy(row); }};
  shared.begin(batch).advance();
  EXPECT_EQ(sequence.length(), 0);

  sequence.truncate(0);
  uint32_t seed = 1;
  for (ForwardPass pass = shared.begin(batch); !pass.done(); pass.advance()) {
    const Tokens other = random_tokens(20, ++seed);
    EXPECT_EQ(cold_logits(shared, other), cold(other));
  }
  EXPECT_EQ(last, cold(prompt));
}

TEST_F(EngineTest, RefusesWhatItCannotRun) {
  EXPECT_ERROR(cold(random_tokens(2001, 1)), "2001 tokens > 2000 maximum");
  EXPECT_ERROR(cold({1, kTinyVocabulary}), "token id 50 is outside");
  EXPECT_ERROR(engine.check_prompt({}), "empty");
}

}  // namespace
}  // namespace spillway
