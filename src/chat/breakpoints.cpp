#include "chat/breakpoints.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

#include "base/arithmetic.h"

namespace spillway {
namespace {

// Each breakpoint costs a snapshot, so only the last few of a kind count.
constexpr size_t kSystemParts = 8;
constexpr size_t kHints = 4;
constexpr size_t kBoundaries = 8;
constexpr size_t kRecentTokens = 16384;
constexpr size_t kTailTokens = 2048;

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// The ends of the last few parts that are in `content`.
std::vector<size_t> find_parts(std::string_view content, std::span<const std::string> parts) {
  std::vector<size_t> ends;
  for (const std::string& part : parts | std::views::reverse | std::views::take(kSystemParts)) {
    const std::string_view text = trim(part);
    content = content.substr(0, content.find_last_not_of(" \t\r\n") + 1);
    if (!content.ends_with(text)) break;
    ends.push_back(content.size());
    content.remove_suffix(text.size());
  }
  return ends;
}

// The indexes of the last `count` messages that match, from the last back.
std::vector<size_t> last_where(std::span<const Message> messages, size_t count, auto matches) {
  std::vector<size_t> found;
  for (size_t i = messages.size(); i-- > 0 && found.size() < count;) {
    if (matches(messages[i])) found.push_back(i);
  }
  return found;
}

auto has_role(Role role) {
  return [role](const Message& message) { return message.role == role; };
}

// A turn is a reply with the messages that led to it. The last is still unanswered.
size_t first_of_last_two_turns(std::span<const Message> messages) {
  const std::vector<size_t> replies = last_where(messages, 2, has_role(Role::kAssistant));
  if (replies.size() == 2) return replies.back() + 1;
  return !messages.empty() && messages.front().role == Role::kSystem ? 1 : 0;
}

Breakpoints::Range tail(size_t begin, size_t end, size_t most) {
  return {std::max<size_t>(begin, minus(end, most)), end};
}

}  // namespace

PromptMap::PromptMap(const PromptText& text, std::span<const Message> messages)
    : message_ends(messages.size()) {
  size_t end = 0;
  size_t tools_end = 0;
  for (const auto& [content, origin] : text) {
    const size_t begin = std::exchange(end, end + content.size());
    if (origin.kind == Origin::Kind::kData) tools_end = end;
    if (origin.kind != Origin::Kind::kMessage) continue;
    message_ends[origin.message] = end;
    if (origin.message > 0 || messages.front().role != Role::kSystem) continue;
    for (const size_t part : find_parts(content, messages.front().parts)) {
      preamble_ends.push_back(begin + part);
    }
  }
  if (tools_end > 0) preamble_ends.push_back(tools_end);
  for (size_t i = 1; i < message_ends.size(); ++i) {
    message_ends[i] = std::max(message_ends[i], message_ends[i - 1]);
  }
}

Prompt mark_up(TokenizedText encoded, const PromptMap& map, std::span<const Message> messages,
               size_t history_bytes) {
  // One token early, because text that is added there may merge with the last.
  const auto before = [&](size_t byte) -> size_t { return minus(encoded.tokens_before(byte), 1); };
  const auto end_of = [&](size_t message) { return before(map.message_ends[message]); };
  const auto start_of = [&](size_t message) { return message == 0 ? 0 : end_of(message - 1); };

  Breakpoints marks{.stable = encoded.tokens_before(history_bytes)};
  for (const size_t end : map.preamble_ends) {
    marks.likely.push_back(before(end));
    marks.preamble = std::max(marks.preamble, before(end));
  }
  for (const size_t i : last_where(messages, kHints, std::mem_fn(&Message::cache_hint))) {
    marks.likely.push_back(end_of(i));
  }
  for (size_t i = minus(messages.size(), kBoundaries); i < messages.size(); ++i) {
    marks.boundaries.push_back(start_of(i));
  }
  marks.recent.push_back(
      tail(start_of(first_of_last_two_turns(messages)), encoded.tokens.size(), kRecentTokens));
  // However many calls ago they were, the next user message makes clients and templates edit these.
  for (const size_t i : last_where(messages, 2, has_role(Role::kUser))) {
    marks.boundaries.insert(marks.boundaries.end(), {start_of(i), end_of(i)});
    marks.recent.push_back(tail(start_of(i), end_of(i), kTailTokens));
  }

  std::vector<size_t> starts{0};
  for (const size_t end : map.message_ends) starts.push_back(encoded.tokens_before(end));
  starts.pop_back();
  return {std::move(encoded.tokens), std::move(marks), std::move(starts)};
}

Prompt plain_prompt(std::vector<Token> tokens) {
  const size_t length = tokens.size();
  return {std::move(tokens), {.stable = length, .recent = {tail(0, length, kTailTokens)}}};
}

}  // namespace spillway
