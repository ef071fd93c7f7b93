#include "api/request_limits.h"

#include <algorithm>
#include <string_view>
#include <variant>

#include "api/json_text.h"
#include "api/reading.h"
#include "base/byte_size.h"

namespace spillway::api {
namespace {

constexpr size_t kMaxMessages = 16'384;       // with their calls
constexpr size_t kMaxPromptValues = 100'000;  // in schemas and arguments
constexpr size_t kMaxScores = 131'072;        // in one reply, alternatives included
constexpr size_t kMaxSchemaBytes = kMiB;      // of the reply's
constexpr size_t kMaxHeldBytes = 64 * kMiB;

void add(RequestSize& size, const Message& message) {
  size.messages += 1 + message.calls.size();
  size.text_bytes += message.reasoning.size() + message.call_id.size();
  for (const std::string& part : message.parts) size.text_bytes += part.size();
  for (const ToolCall& call : message.calls) {
    size.text_bytes += call.id.size() + call.name.size() + call.arguments.size();
    size.json_values += count_values(call.arguments, "the JSON in a call");
  }
}

void add(RequestSize& size, const Tool& tool) {
  const JsonSize schema = json_size(tool.parameters);
  ++size.tools;
  size.text_bytes += tool.name.size() + tool.description.size() + schema.text_bytes;
  size.json_values += schema.values;
}

void check_count(size_t count, size_t most, std::string_view things) {
  if (count > most) throw BadRequest("the request has more than {} {}", most, things);
}

void limit_scores(PreparedRequest& request) {
  GenerationOptions& options = request.options;
  if (!options.logprobs) return;
  const size_t most = kMaxScores / (1 + options.logprobs->alternatives);
  const size_t in_prompt = options.logprobs->prompt ? request.prompt.tokens.size() : 0;
  if (in_prompt > most) {
    throw BadRequest("echo with logprobs {} can score {} tokens, and the prompt has {}",
                     options.logprobs->alternatives, most, in_prompt);
  }
  options.max_tokens = std::min(options.max_tokens.value_or(most), most - in_prompt);
}

}  // namespace

RequestSize check_size(const ChatRequest& request) {
  RequestSize size{.rule_bytes = rule_bytes(request.rules)};
  if (const auto* text = std::get_if<std::string>(&request.input)) {
    size.text_bytes = text->size();
  } else if (const auto* dialogue = std::get_if<Dialogue>(&request.input)) {
    size.text_bytes = dialogue->reply_start.size() + dialogue->reasoning_start.size();
    for (const Message& message : dialogue->messages) add(size, message);
  }
  for (const Tool& tool : request.rules.tools) add(size, tool);
  check_count(size.messages, kMaxMessages, "messages and calls");
  check_count(size.tools, kMaxTools, "tools");
  check_count(size.json_values, kMaxPromptValues, "JSON values in its tools and calls");
  if (const auto& schema = request.rules.schema) {
    const size_t text_bytes = json_size(*schema).text_bytes;
    check_count(text_bytes, kMaxSchemaBytes, "bytes of text in its schema");
    size.text_bytes += text_bytes;  // the prompt shows it
  }
  return size;
}

size_t fit_in_memory(PreparedRequest& request, size_t context, bool is_streamed) {
  limit_scores(request);
  const size_t bytes = held_bytes(request.prompt, request.options, context, is_streamed);
  if (bytes > kMaxHeldBytes) {
    throw BadRequest("the tools, schemas and scores would take {}, over the limit of {}",
                     format_bytes(bytes), format_bytes(kMaxHeldBytes));
  }
  return bytes;
}

}  // namespace spillway::api
