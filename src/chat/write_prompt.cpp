#include "chat/write_prompt.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "chat/breakpoints.h"
#include "chat/calls/call_syntax.h"
#include "chat/replay.h"
#include "text/tokenizer/unicode.h"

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

// The parts of the system message, or of the first user's where the template shows no such thing.
std::vector<std::string>& instructions_in(std::vector<Message>& messages,
                                          const TemplateCaps& caps) {
  const Role role = caps.system ? Role::kSystem : Role::kUser;
  auto found = std::ranges::find(messages, role, &Message::role);
  if (found == messages.end() || (caps.system && found != messages.begin())) {
    found = messages.insert(messages.begin(), {role});
  }
  return found->parts;
}

// A mask alone would hide the schema's descriptions from the model, and the keys that are to come.
std::string describe_schema(const Json& schema) {
  if (schema == Json{{"type", "object"}}) return "Answer with a JSON object.";
  return "Answer with JSON that fits this JSON Schema:\n" + schema.dump();
}

bool opens_reasoning(const PromptText& text) {
  return !text.empty() && text.back().origin == Origin{} &&
         trim(text.back().text).ends_with("<think>");
}

// A template that sets the opening tag on a line of its own does so with the closing tag.
std::string closing_for(std::string_view opening) {
  return opening.ends_with('\n') ? "\n</think>\n\n" : "</think>";
}

// Some templates open the reasoning whatever they are told.
void close_reasoning(PromptText& text) {
  if (opens_reasoning(text)) text.back().text += closing_for(text.back().text);
}

void resume_reasoning(PromptText& text, std::string reasoning, bool is_finished) {
  if (!opens_reasoning(text)) text.push_back({"<think>\n", {}});
  std::string closing = closing_for(text.back().text);
  text.push_back(
      {is_finished ? std::string(trim(reasoning)) : std::move(reasoning), {Origin::Kind::kData}});
  if (is_finished) text.push_back({std::move(closing), {}});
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
  const TemplateCaps& caps = model.caps();
  const CallSyntax& syntax = *model.markup().calls;
  std::span<const Tool> tools = rules.tools;
  std::vector<Message> messages = arrange(std::move(dialogue.messages), caps);
  if (!tools.empty() && !caps.tools) {
    std::vector<std::string>& parts = instructions_in(messages, caps);
    parts.insert(parts.begin(), syntax.declare(std::exchange(tools, {})));
  }
  if (rules.schema && !caps.response_schema) {
    instructions_in(messages, caps).push_back(describe_schema(*rules.schema));
  }
  const Records records = restore_replies(messages, calls);
  const WrittenCalls written = caps.calls ? WrittenCalls() : take_calls(messages, syntax);
  const bool has_reasoned = !dialogue.reasoning_start.empty();
  if (has_reasoned) {
    if (!model.markup().reasoning) {
      throw BadRequest("the final assistant message has reasoning, and this model does not reason");
    }
    dialogue.thinking.enabled = true;
  } else if (!dialogue.reply_start.empty()) {
    // The words are the answer's, so they must not land in open reasoning.
    dialogue.thinking.enabled = false;
  }

  TemplateInput input = TemplateInput::of(messages, tools);
  input.switches = thinking_switches(dialogue.thinking, caps);
  if (dialogue.template_variables.is_object()) input.data = std::move(dialogue.template_variables);
  if (rules.schema && caps.response_schema) input.data["response_schema"] = *rules.schema;
  RenderedChat chat = model.render(input);
  if (dialogue.thinking.enabled == false) close_reasoning(chat.text);
  put_calls(chat, written);
  const PromptMap map(chat.text, messages);
  if (has_reasoned) {
    resume_reasoning(chat.text, std::move(dialogue.reasoning_start), !dialogue.reply_start.empty());
  }
  chat.text.push_back({std::move(dialogue.reply_start), {Origin::Kind::kData}});
  TokenizedText encoded = model.tokenizer().encode_with_offsets(chat.text, limit);
  for (const auto& [i, record] : records) {
    if (i > 0) replay(model, *record, map, i, encoded);
  }
  Prompt prompt = mark_up(std::move(encoded), map, messages, chat.history_bytes);
  prompt.markup = model.markup();
  return prompt;
}

}  // namespace spillway
