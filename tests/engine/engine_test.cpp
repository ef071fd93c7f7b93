#include "engine/engine.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "engine/session.h"
#include "support/expect_error.h"
#include "support/tiny_model.h"

namespace spillway {
namespace {

using Logits = std::vector<float>;
using Tokens = std::vector<Token>;

Tokens random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kTinyVocabulary);
  return tokens;
}

Tokens join(std::span<const Token> first, const Tokens& second) {
  Tokens joined(first.begin(), first.end());
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

Logits copy(std::span<const float> logits) { return {logits.begin(), logits.end()}; }

const std::filesystem::path& with_tiny_model(const TempDir& folder) {
  write_tiny_model(folder);
  return folder.path();
}

class EngineTest : public testing::Test {
 protected:
  // The last token's logits, from nothing.
  Logits cold(const Tokens& tokens) { return copy(Session(engine).prefill(tokens, 0, {}).logits); }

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

TEST_F(EngineTest, HiddenStatesAreWhatTheHeadSees) {
  const Tokens prompt = random_tokens(3, 1);
  Sequence sequence = engine.new_sequence();
  std::vector<float> hidden(3 * 12);
  const StepItem item{&sequence, prompt, 0, {}, hidden};
  ASSERT_TRUE(engine.run({{&item, 1}}));

  std::vector<uint8_t> buffer;
  std::vector<float> head_row(12);
  read_values(checkpoint.matrix("model.embed_tokens.weight").slice_rows(7, 1), buffer, head_row);
  EXPECT_NEAR(std::inner_product(head_row.begin(), head_row.end(), &hidden[24], 0.0),
              cold(prompt)[7], 1e-5);
}

TEST_F(EngineTest, GeneratedTokensEqualPromptTokens) {
  const Tokens tokens = random_tokens(135, 1);
  Session session(engine);
  Logits logits = copy(session.prefill(std::span(tokens).first(120), 0, {}).logits);
  for (const Token token : std::span(tokens).subspan(120)) logits = copy(session.advance(token));
  EXPECT_EQ(logits, cold(tokens));
}

TEST_F(EngineTest, ARewrittenTailResumesFromTheSnapshot) {
  Session session(engine);
  Tokens prompt = random_tokens(450, 1);
  session.prefill(prompt, 440, {});
  for (const size_t stable : {440, 470}) {
    session.advance(1);
    const Token changed = (prompt[stable] + 1) % kTinyVocabulary;
    prompt = join(join(std::span(prompt).first(stable), {changed}), random_tokens(40, stable));
    const auto [logits, reused] = session.prefill(prompt, stable + 30, {});
    EXPECT_EQ(reused, stable);
    EXPECT_EQ(copy(logits), cold(prompt));
  }
  prompt[3] = (prompt[3] + 1) % kTinyVocabulary;
  const auto [logits, reused] = session.prefill(prompt, 0, {});
  EXPECT_EQ(reused, 0);
  EXPECT_EQ(copy(logits), cold(prompt));
}

TEST_F(EngineTest, ACancelledPrefillLosesOnlyItself) {
  Session session(engine);
  const Tokens first = random_tokens(50, 1);
  const Tokens second = join(first, random_tokens(30, 2));
  session.prefill(first, 45, {});
  EXPECT_TRUE(
      session.prefill(second, 75, [](double done, size_t) { return done < 20; }).logits.empty());
  const auto [logits, reused] = session.prefill(second, 75, {});
  EXPECT_EQ(reused, 45);
  EXPECT_EQ(copy(logits), cold(second));
}

TEST_F(EngineTest, RefusesWhatItCannotRun) {
  EXPECT_ERROR(cold(random_tokens(2001, 1)), "2001 tokens > 2000 maximum");
  EXPECT_ERROR(cold({1, kTinyVocabulary}), "token id 50 is outside");
  EXPECT_ERROR(cold({}), "empty");
}

Footprint large_model() {
  return {.process = 50 * kMiB,
          .weights = kGiB,
          .workspace = [](size_t chunk) { return 20 * kMiB + chunk * 24 * kKiB; },
          .min_expert_cache = 4 * kMiB,
          .max_expert_cache = 18 * kGiB,
          .fixed_state = 60 * kMiB,
          .state_page = 2 * kMiB,
          .model_context = 262'144};
}

TEST(MemoryPlan, StaysWithinEveryBudgetThatItAccepts) {
  const Footprint model = large_model();
  const uint64_t least = needed_mib(model, {}, 1024) * kMiB;
  EXPECT_ERROR(plan_memory(model, {}, least - 3 * kMiB), fmt::format("--ram {}M", least / kMiB));
  for (uint64_t budget = least; budget < 40 * kGiB; budget += budget / 7) {
    const MemoryPlan plan = plan_memory(model, {}, budget);
    EXPECT_GE(plan.context, 1024);
    EXPECT_LE(model.process + model.weights + model.workspace(plan.prefill_chunk) +
                  model.state(plan.context) + model.min_expert_cache,
              budget);
  }
}

TEST(MemoryPlan, TakesLongerChunksWhenExpertsComeFromDisk) {
  const MemoryPlan spills = plan_memory(large_model(), {}, 8 * kGiB);
  EXPECT_GT(spills.prefill_chunk, plan_memory(large_model(), {}, 32 * kGiB).prefill_chunk);
  EXPECT_EQ(spills.context, large_model().model_context);
}

}  // namespace
}  // namespace spillway
