#include "models/draft_vocabulary.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace spillway {
namespace {

constexpr size_t kRecentTokens = 4096;
constexpr size_t kMostOthers = 256;
// Of the last kJudgedTokens. Beyond this share, the drafts lost cost more than the rows saved.
constexpr size_t kJudgedTokens = 128;
constexpr double kMostMissed = 0.15;

bool is_missing(Token token, std::span<const Token> others) {
  return std::cmp_greater_equal(token, DraftVocabulary::kCommonTokens) &&
         std::ranges::find(others, token) == others.end();
}

// The latest first.
std::vector<Token> rare_tokens(std::span<const Token> text) {
  std::vector<Token> rare;
  for (const Token token : text | std::views::reverse | std::views::take(kRecentTokens)) {
    if (is_missing(token, rare)) rare.push_back(token);
    if (rare.size() == kMostOthers) break;
  }
  return rare;
}

}  // namespace

DraftVocabulary DraftVocabulary::for_text(std::span<const Token> text, size_t vocabulary) {
  if (vocabulary < 2 * kCommonTokens) return {};
  const size_t judged = std::min(text.size(), kJudgedTokens);
  std::vector<Token> known = rare_tokens(text.first(text.size() - judged));
  const size_t known_before = known.size();
  for (const Token token : text.last(judged)) {
    if (is_missing(token, known)) known.push_back(token);
  }
  const auto missed = static_cast<double>(known.size() - known_before);
  if (missed > kMostMissed * static_cast<double>(judged)) return {};
  return {kCommonTokens, rare_tokens(text)};
}

}  // namespace spillway
