#include "text/tokenizer/merges.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/refusal.h"

namespace spillway {
namespace {

std::optional<MergeTable::Merge> resolve(const MergeList& list, uint32_t rank,
                                         const Vocabulary& vocabulary) {
  const auto [left_spelling, right_spelling] = list[rank];
  std::string bytes;
  if (!append_spelled_bytes(bytes, left_spelling)) return std::nullopt;
  const size_t cut = bytes.size();
  if (!append_spelled_bytes(bytes, right_spelling)) return std::nullopt;

  const std::string_view both = bytes;
  const std::optional<Token> left = vocabulary.find_learned(both.substr(0, cut));
  const std::optional<Token> right = vocabulary.find_learned(both.substr(cut));
  const std::optional<Token> result = vocabulary.find_learned(both);
  if (!left || !right || !result) return std::nullopt;
  return MergeTable::Merge{*left, *right, rank, *result};
}

}  // namespace

void MergeList::add(std::string_view left, std::string_view right) {
  for (const std::string_view part : {left, right}) {
    text_ += part;
    cuts_.push_back(text_.size());
  }
}

void MergeList::add(std::string_view line) {
  if (line.starts_with("#version")) return;
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) {
    refuse_malformed(fmt::format("the merge {} is not a pair", quote_excerpt(line)));
  }
  add(line.substr(0, space), line.substr(space + 1));
}

std::pair<std::string_view, std::string_view> MergeList::operator[](size_t rank) const {
  const auto part = [&](size_t index) {
    return std::string_view(text_).substr(cuts_[index], cuts_[index + 1] - cuts_[index]);
  };
  return {part(2 * rank), part(2 * rank + 1)};
}

MergeTable::MergeTable(const MergeList& list, const Vocabulary& vocabulary)
    : starts_(vocabulary.size() + 1) {
  merges_.reserve(list.size());
  for (size_t rank = 0; rank < list.size(); ++rank) {
    const std::optional<Merge> merge = resolve(list, rank, vocabulary);
    if (!merge) {
      refuse_malformed(fmt::format("the merge of {} and {} needs a token that the vocabulary lacks",
                                   quote_excerpt(list[rank].first),
                                   quote_excerpt(list[rank].second)));
    }
    if (vocabulary.is_control(merge->result)) continue;
    merges_.push_back(*merge);
    ++starts_[merge->left + 1];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  // A pair that is listed twice has its later rank, as in `tokenizers`.
  std::ranges::sort(merges_, [](const Merge& a, const Merge& b) {
    return std::tie(a.left, a.right, b.rank) < std::tie(b.left, b.right, a.rank);
  });
}

const MergeTable::Merge* MergeTable::find(Token left, Token right) const {
  const Merge* end = merges_.data() + starts_[left + 1];
  const Merge* found =
      std::ranges::lower_bound(merges_.data() + starts_[left], end, right, {}, &Merge::right);
  return found != end && found->right == right ? found : nullptr;
}

}  // namespace spillway
