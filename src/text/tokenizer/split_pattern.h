#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"

struct pcre2_real_code_8;

namespace spillway {

// The pattern of OpenAI's GPT-2, which the ByteLevel pre-tokenizer has built in.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct SplitRule {
  std::string pattern;     // in Oniguruma's syntax, as tokenizer.json has it
  bool keeps_gaps = true;  // whether the text between two matches is a piece too
};

// Cuts text into the pieces that merges may not cross.
class SplitPattern {
 public:
  // Refuses syntax that PCRE2 would read differently from Oniguruma.
  explicit SplitPattern(const SplitRule& rule);

  // Hands over each piece of `text`, which is valid UTF-8, as it is found.
  void split(std::string_view text, FunctionRef<void(std::string_view)> take) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
  bool keeps_gaps_;
};

}  // namespace spillway
