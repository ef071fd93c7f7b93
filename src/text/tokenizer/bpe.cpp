#include "text/tokenizer/bpe.h"

#include <optional>

namespace spillway {

std::span<const Bpe::Symbol> Bpe::encode(std::string_view piece) {
  symbols_.clear();
  const std::optional<Token> whole =
      ignore_merges_ ? vocabulary_.find_learned(piece) : std::nullopt;
  if (whole && !vocabulary_.is_control(*whole)) {
    symbols_.push_back({*whole, static_cast<uint32_t>(piece.size())});
    return symbols_;
  }
  for (uint32_t i = 0; i < piece.size(); ++i) {
    if (const auto byte = vocabulary_.find_learned(piece.substr(i, 1))) {
      symbols_.push_back({*byte, i + 1});
    }
  }
  merge_all();
  return symbols_;
}

const MergeTable::Merge* Bpe::merge_at(uint32_t left) const {
  if (left == kNone || links_[left].next == kNone) return nullptr;
  return merges_.find(symbols_[left].token, symbols_[links_[left].next].token);
}

void Bpe::enqueue(uint32_t left) {
  if (const auto* merge = merge_at(left)) queue_.push(uint64_t{merge->rank} << 32 | left);
}

void Bpe::merge_all() {
  const auto count = static_cast<uint32_t>(symbols_.size());
  links_.assign(count, {});
  for (uint32_t left = 0; left + 1 < count; ++left) {
    links_[left].next = left + 1;
    links_[left + 1].previous = left;
    enqueue(left);
  }

  while (!queue_.empty()) {
    const uint64_t candidate = queue_.top();
    queue_.pop();
    const auto left = static_cast<uint32_t>(candidate);
    const MergeTable::Merge* merge = merge_at(left);
    // Either symbol may have changed since the pair was queued.
    if (merge == nullptr || merge->rank != candidate >> 32) continue;

    const uint32_t right = links_[left].next;
    const uint32_t after = links_[right].next;
    symbols_[left] = {merge->result, symbols_[right].end};
    symbols_[right].token = kMergedAway;
    links_[left].next = after;
    links_[right] = {};
    if (after != kNone) links_[after].previous = left;
    enqueue(links_[left].previous);
    enqueue(left);
  }
  std::erase_if(symbols_, [](const Symbol& symbol) { return symbol.token == kMergedAway; });
}

}  // namespace spillway
