#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "chat/chat_request.h"

namespace spillway {

// The `reasoning_effort` that a chat template is given for each effort that a client may ask for.
class EffortWords {
 public:
  // The prompt that a template writes for a word, or nothing if it refuses the word.
  using Render = FunctionRef<std::optional<std::string>(std::string_view word)>;

  // Learns which words the template in `source` takes. Nothing if it has no notion of effort.
  static std::optional<EffortWords> probe(Render render, std::string_view source);

  // The effort's own word if the template takes it, and otherwise the nearest that it does.
  std::string_view operator[](Thinking::Effort effort) const {
    return words_.at(static_cast<size_t>(effort));
  }

 private:
  static constexpr size_t kCount = static_cast<size_t>(Thinking::Effort::kMax) + 1;

  std::array<std::string_view, kCount> words_ = {"minimal", "low",   "medium",
                                                 "high",    "xhigh", "max"};
};

}  // namespace spillway
