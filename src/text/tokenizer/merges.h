#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/vocabulary.h"

namespace spillway {

// Merges as a file spells them, best first. They may come before the vocabulary that they refer to.
class MergeList {
 public:
  void add(std::string_view left, std::string_view right);
  // The older spelling, with a space between the two.
  void add(std::string_view line);

  size_t size() const { return cuts_.size() / 2; }
  std::pair<std::string_view, std::string_view> operator[](size_t rank) const;

 private:
  std::string text_;
  std::vector<size_t> cuts_{0};
};

// What each pair of adjacent tokens merges into.
class MergeTable {
 public:
  struct Merge {
    Token left = 0;
    Token right = 0;
    uint32_t rank = 0;  // the lowest goes first
    Token result = 0;
  };

  // Leaves out merges that yield a control token, which plain text must never become.
  MergeTable(const MergeList& list, const Vocabulary& vocabulary);

  const Merge* find(Token left, Token right) const;

 private:
  std::vector<Merge> merges_;     // sorted by left, then right
  std::vector<uint32_t> starts_;  // for each left token, where its merges start
};

}  // namespace spillway
