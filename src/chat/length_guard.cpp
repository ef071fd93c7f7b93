#include "chat/length_guard.h"

#include <algorithm>
#include <string>

#include "chat/plain_text.h"

namespace spillway {
namespace {

constexpr size_t kBlockBytes = size_t{64} << 10;
// Allowed for the tokens that a cut between two blocks adds, by breaking up a word.
constexpr size_t kTokensPerCut = 16;

}  // namespace

void ContextLimit::refuse(std::string_view subject) const {
  throw TooLong("{} is too long: over the maximum of {} tokens; shorten it{}{}", subject, tokens,
                tokens < of_model ? fmt::format(", or raise {} for up to {}", flag, of_model) : "",
                caveat.empty() ? "" : fmt::format(" ({})", caveat));
}

bool LengthGuard::admits(std::string_view text) {
  for (; tokens_ <= limit_.tokens && text.size() - bytes_ >= kBlockBytes; bytes_ += kBlockBytes) {
    tokens_ += least_tokens(text.substr(bytes_, kBlockBytes));
  }
  return tokens_ <= limit_.tokens;
}

void LengthGuard::check(std::string_view text, std::string_view subject) {
  if (!admits(text)) limit_.refuse(subject);
}

size_t LengthGuard::least_tokens(std::string_view block) {
  std::string text = characters_.push(block);
  drop_carriage_returns(text);
  const size_t count = tokenizer_.encode(text).size();
  // Bytes that the vocabulary lacks make no token, but take memory like any others.
  return std::max(count - std::min(count, kTokensPerCut), text.size() / tokenizer_.longest_token());
}

}  // namespace spillway
