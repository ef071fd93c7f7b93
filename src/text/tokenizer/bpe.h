#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/vocabulary.h"

namespace spillway {

// Merges the bytes of a piece into tokens, in O(n log n). It keeps scratch, so each thread needs
// its own.
class Bpe {
 public:
  struct Symbol {
    Token token = 0;
    uint32_t end = 0;  // the offset just past it in the piece
  };

  // With `ignore_merges`, a piece that is in the vocabulary is taken whole.
  Bpe(const Vocabulary& vocabulary, const MergeTable& merges, bool ignore_merges)
      : vocabulary_(vocabulary), merges_(merges), ignore_merges_(ignore_merges) {}

  // Bytes that the vocabulary lacks are dropped, as in `tokenizers`. Valid until the next call.
  std::span<const Symbol> encode(std::string_view piece);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  static constexpr Token kMergedAway = -1;

  struct Link {
    uint32_t previous = kNone;
    uint32_t next = kNone;
  };

  // The merge of the symbol at `left` with the one after it, if there is one.
  const MergeTable::Merge* merge_at(uint32_t left) const;
  void enqueue(uint32_t left);
  void merge_all();

  const Vocabulary& vocabulary_;
  const MergeTable& merges_;
  bool ignore_merges_;

  std::vector<Symbol> symbols_;
  std::vector<Link> links_;
  // A rank in the high half and a position in the low, so the best merge leads, leftmost first.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> queue_;
};

}  // namespace spillway
