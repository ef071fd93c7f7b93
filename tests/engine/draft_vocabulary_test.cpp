#include "models/draft_vocabulary.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

namespace spillway {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kVocabulary = 248'320;

TEST(DraftVocabulary, HasTheCommonestTokensAndTheTextsOwn) {
  std::vector<Token> text(200, 11);
  text[3] = text[150] = 200'000;
  text[90] = 32'768;
  const auto chosen = DraftVocabulary::for_text(text, kVocabulary);
  EXPECT_EQ(chosen.leading, 32'768);
  EXPECT_THAT(chosen.others, ElementsAre(200'000, 32'768));
  EXPECT_EQ(chosen.token_at(32'767), 32'767);
  EXPECT_EQ(chosen.token_at(32'768), 200'000);
}

TEST(DraftVocabulary, IsWholeWhileATextKeepsBringingRareTokens) {
  std::vector<Token> text(1000);
  std::iota(text.begin(), text.end(), 100'000);
  const auto whole = DraftVocabulary::for_text(text, kVocabulary);
  EXPECT_GE(whole.leading, kVocabulary);
  EXPECT_THAT(whole.others, IsEmpty());

  // Nor does it help that they were used long ago.
  std::iota(text.begin() + 500, text.end(), 100'000);
  EXPECT_GE(DraftVocabulary::for_text(text, kVocabulary).leading, kVocabulary);

  text.resize(1200, 11);
  const auto later = DraftVocabulary::for_text(text, kVocabulary);
  EXPECT_EQ(later.others.size(), 256);
  EXPECT_EQ(later.others.front(), 100'499);
}

TEST(DraftVocabulary, IsWholeInASmallModel) {
  EXPECT_GE(DraftVocabulary::for_text(std::vector<Token>{1, 2}, 49'152).leading, 49'152);
}

}  // namespace
}  // namespace spillway
