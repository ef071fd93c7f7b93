#include "chat/call_memory.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "base/byte_size.h"
#include "base/saved_json.h"
#include "chat/calls/call_syntax.h"

namespace spillway {
namespace {

// About half a million generated tokens.
constexpr size_t kMaxBytes = 4 * kMiB;

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

// Clients change the spacing, the escapes and the order of keys.
bool is_same_call(const ToolCall& ours, const ToolCall& theirs) {
  if (ours.id != theirs.id || ours.name != theirs.name) return false;
  try {
    return parse_json<nlohmann::json>(ours.arguments, "") ==
           parse_json<nlohmann::json>(theirs.arguments, "");
  } catch (const Error&) {
    return false;
  }
}

std::optional<size_t> find_calls(const Prompt& prompt, const Reply& reply,
                                 const Tokenizer& tokenizer) {
  const std::vector<Token>& tokens = reply.tokens;
  auto answer = tokens.begin();
  if (const auto& markers = prompt.markup.reasoning; markers && reply.reasoning_tokens > 0) {
    answer = std::ranges::find(tokens, markers->close);
  }
  const auto open = std::find(answer, tokens.end(), prompt.markup.calls->open_token());
  std::string lead;
  for (const Token token : std::span(answer, open)) lead += tokenizer.bytes(token);
  if (open == tokens.end() || lead.find(reply.text) == std::string::npos) return std::nullopt;
  return open - tokens.begin();
}

}  // namespace

size_t CallMemory::Record::bytes() const {
  size_t total = sizeof(Record) + reasoning.size() + tokens.size() * sizeof(Token);
  for (const ToolCall& call : calls) total += sizeof call + call.arguments.size();
  return total;
}

void CallMemory::remember(const Prompt& prompt, const Reply& reply, const Tokenizer& tokenizer) {
  if (reply.calls.empty() || reply.finish_reason != FinishReason::kStop) return;
  auto last_word = prompt.tokens.end() - 1;
  while (last_word != prompt.tokens.begin() && is_blank(tokenizer.bytes(*last_word))) --last_word;

  Record record{reply.reasoning, reply.calls, {last_word, prompt.tokens.end()}};
  if (const auto calls = find_calls(prompt, reply, tokenizer)) {
    record.calls_begin = record.tokens.size() + *calls;
  }
  record.tokens.insert(record.tokens.end(), reply.tokens.begin(), reply.tokens.end());
  add(std::move(record));
}

std::shared_ptr<const CallMemory::Record> CallMemory::recall(const Message& message) const {
  if (message.calls.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  for (const auto& record : records_ | std::views::reverse) {
    if (std::ranges::equal(record->calls, message.calls, is_same_call)) return record;
  }
  return nullptr;
}

void CallMemory::add(Record record) {
  const std::scoped_lock lock(mutex_);
  bytes_ += record.bytes();
  records_.push_back(std::make_shared<const Record>(std::move(record)));
  for (; bytes_ > kMaxBytes; records_.pop_front()) bytes_ -= records_.front()->bytes();
}

Json CallMemory::to_json() const {
  const std::scoped_lock lock(mutex_);
  Json replies = Json::array();
  for (const auto& record : records_) {
    Json reply{{"reasoning", record->reasoning}, {"tokens", record->tokens}};
    if (const auto begin = record->calls_begin) reply["calls_begin"] = *begin;
    for (const auto& [id, name, arguments] : record->calls) {
      reply["calls"].push_back({{"id", id}, {"name", name}, {"arguments", arguments}});
    }
    replies.push_back(std::move(reply));
  }
  return {{"replies", std::move(replies)}};
}

void CallMemory::add_saved(const Json& saved) {
  for (const Json& reply : saved.value("replies", Json::array())) {
    Record record{.reasoning = reply.at("reasoning")};
    record.tokens = saved_tokens(reply.at("tokens"));
    if (reply.contains("calls_begin")) {
      record.calls_begin = saved_count(reply["calls_begin"], record.tokens.size());
    }
    for (const Json& call : reply.at("calls")) {
      record.calls.push_back({call.at("id"), call.at("name"), call.at("arguments")});
    }
    add(std::move(record));
  }
}

}  // namespace spillway
