#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace spillway {

// Starts the names of the tensors that fill the gaps in a packed model.
inline constexpr std::string_view kPaddingPrefix = "padding.";

// Which of a checkpoint's tensors the layers read. One that is left over may well change the maths,
// so a model that has one is refused.
class TensorUsage {
 public:
  // `range` starts where a tensor does, or is empty.
  void add(const ByteRange& range);
  // Tensors whose names start with `prefix` may go unread.
  void allow_unread(std::string prefix) { spare_prefixes_.push_back(std::move(prefix)); }
  void merge(const TensorUsage& other);

  // Throws if a tensor is neither read nor known to leave the logits of a text alone.
  void check_complete(const Checkpoint& checkpoint);

 private:
  bool is_spare(std::string_view name) const;

  std::vector<std::pair<const File*, uint64_t>> starts_;
  std::vector<std::string> spare_prefixes_;
};

}  // namespace spillway
