#include "chat/write_prompt.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "chat/calls/call_syntax.h"
#include "chat/landmarks.h"
#include "chat/replay.h"

namespace spillway {
namespace {

using Records = std::map<size_t, std::shared_ptr<const CallMemory::Record>>;  // by message
using WrittenCalls = std::map<size_t, PromptText>;                            // likewise

// Holds a place in a message, which the template might otherwise find empty.
constexpr std::string_view kPlaceholder = "\uFFFC";

// Each only once, or a short request that repeats a call could grow without bound.
Records restore_replies(std::vector<Message>& messages, const CallMemory& calls) {
  Records records;
  std::set<const CallMemory::Record*> restored;
  for (size_t i = 0; i < messages.size(); ++i) {
    auto record = calls.recall(messages[i]);
    if (!record || !restored.insert(record.get()).second) continue;
    messages[i].calls = record->calls;
    if (messages[i].reasoning.empty()) messages[i].reasoning = record->reasoning;
    records[i] = std::move(record);
  }
  return records;
}

void offer_in_system_message(std::vector<Message>& messages, std::string offer) {
  if (messages.empty() || messages.front().role != Role::kSystem) {
    messages.insert(messages.begin(), {Role::kSystem});
  }
  messages.front().parts.insert(messages.front().parts.begin(), std::move(offer));
}

WrittenCalls take_calls(std::vector<Message>& messages, const CallSyntax& syntax) {
  WrittenCalls written;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].calls.empty()) continue;
    written[i] = syntax.write(std::exchange(messages[i].calls, {}));
    std::erase(messages[i].parts, "");
    messages[i].parts.emplace_back(kPlaceholder);
  }
  return written;
}

void put_calls(RenderedChat& chat, const WrittenCalls& written) {
  PromptText text;
  for (TextSpan& span : chat.text) {
    const Origin origin = span.origin;
    const auto calls = written.find(origin.message);
    const bool holds_place = origin.kind == Origin::Kind::kMessage && calls != written.end() &&
                             span.text.ends_with(kPlaceholder);
    text.push_back(std::move(span));
    if (!holds_place) continue;
    text.back().text.resize(text.back().text.size() - kPlaceholder.size());
    chat.history_bytes -= kPlaceholder.size();
    for (const TextSpan& part : calls->second) {
      text.push_back({part.text, part.origin == Origin{} ? Origin{} : origin});
      chat.history_bytes += part.text.size();
    }
  }
  chat.text = std::move(text);
}

}  // namespace

Prompt write_prompt(const ChatModel& model, Dialogue dialogue, const ReplyRules& rules,
                    const CallMemory& calls, size_t limit) {
  const TemplateHabits& habits = model.habits();
  const CallSyntax& syntax = *model.dialect().calls;
  std::span<const Tool> tools = rules.tools;
  std::vector<Message> messages = arrange(std::move(dialogue.messages), habits);
  if (!tools.empty() && !habits.tools) {
    offer_in_system_message(messages, syntax.declare(std::exchange(tools, {})));
  }
  const Records records = restore_replies(messages, calls);
  const WrittenCalls written = habits.calls ? WrittenCalls() : take_calls(messages, syntax);
  // The words are the answer's, so they must not land in open reasoning.
  if (!dialogue.reply_start.empty()) dialogue.thinking.enabled = false;
  if (auto& effort = dialogue.thinking.effort)
    effort = std::max(*effort, model.config().least_effort);

  RenderedChat chat =
      model.render(TemplateInput::of(messages, tools, dialogue.thinking, rules.schema));
  put_calls(chat, written);
  const PromptMap map(chat.text, messages);
  chat.text.push_back({std::move(dialogue.reply_start), {Origin::Kind::kData}});
  TokenizedText encoded = model.tokenizer().encode_with_offsets(chat.text, limit);
  for (const auto& [i, record] : records) {
    if (i > 0) replay(model, *record, map, i, encoded);
  }
  Prompt prompt = mark_up(std::move(encoded), map, messages, chat.history_bytes);
  prompt.dialect = model.dialect();
  return prompt;
}

}  // namespace spillway
