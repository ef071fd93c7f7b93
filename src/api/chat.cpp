// OpenAI's chat completions.

#include <fmt/ranges.h>

#include <utility>
#include <vector>

#include "api/api.h"
#include "api/chunk_writer.h"
#include "api/dialogue.h"
#include "api/output_format.h"
#include "api/reading.h"

namespace spillway::api {
namespace {

constexpr size_t kMostGatherMs = 2000;

bool is_function(const Field& tool) { return tool["type"].text_or("function") == "function"; }

ToolCall read_call(const Field& call) {
  const Field arguments = call["function"]["arguments"];
  return {.id = std::string(call["id"].text_or("")),
          .name = call["function"]["name"].take_text(),
          .arguments = arguments.is_object() ? arguments.json().dump()
                                             : std::string(arguments.text_or("{}"))};
}

Message read_message(const Field& field) {
  Message message{.role = read_role(field["role"])};
  add_content(message, field["content"]);
  if (!field["images"].items().empty()) add_note(message, "An image");  // as Ollama takes them
  if (message.role == Role::kTool) message.call_id = field["tool_call_id"].text_or("");
  if (message.role != Role::kAssistant) return message;

  // Clients hand reasoning back under either name, and some under both.
  add_reasoning(message, field["reasoning_content"].text_or(field["reasoning"].text_or("")));
  for (const Field& call : field["tool_calls"].items()) {
    if (is_function(call)) message.calls.push_back(read_call(call));
  }
  return message;
}

void read_tool_choice(ReplyRules& rules, const Field& choice) {
  if (!choice.is_object()) {
    rules.calls = read_call_mode(choice);
  } else if (const Field allowed = choice["allowed_tools"]) {
    rules.calls = read_call_mode(allowed["mode"]);
    for (const Field& tool : allowed["tools"].items()) {
      if (is_function(tool)) rules.only.push_back(tool["function"]["name"].take_text());
    }
    if (rules.only.empty()) rules.calls = ReplyRules::Calls::kNone;
  } else {
    rules.calls = ReplyRules::Calls::kRequired;
    rules.only.push_back(choice["function"]["name"].take_text());
    rules.parallel = false;
  }
}

ReplyRules read_rules(const Field& body) {
  ReplyRules rules{.parallel = body["parallel_tool_calls"].flag().value_or(true)};
  read_output_format(rules, body);
  for (const Field& tool : body["tools"].items()) {
    if (is_function(tool)) rules.tools.push_back(read_tool(tool["function"], "parameters"));
  }
  read_tool_choice(rules, body["tool_choice"]);
  return rules;
}

Dialogue read_dialogue(const Field& body, const ReplyRules& rules) {
  Dialogue dialogue;
  for (const Field& message : body["messages"].required().items()) {
    dialogue.messages.push_back(read_message(message));
  }
  if (dialogue.messages.empty()) body["messages"].reject("must not be empty");
  Thinking& thinking = dialogue.thinking;
  if (const Field reasoning = body["reasoning"]; reasoning.is_object()) {
    read_effort(thinking, reasoning["effort"]);
    read_effort_or_switch(thinking, reasoning["enabled"]);
    thinking.budget = read_limit(reasoning["max_tokens"]);
  } else {
    read_effort_or_switch(thinking, reasoning);
  }
  read_effort(thinking, body["reasoning_effort"]);
  complete_dialogue(dialogue, rules, body, FinalMessage::kContinuedIfPossible);
  return dialogue;
}

double read_gather_seconds(const Field& field) {
  const size_t milliseconds = field.count().value_or(0);
  if (milliseconds > kMostGatherMs) field.reject(fmt::format("must be at most {}", kMostGatherMs));
  return static_cast<double>(milliseconds) / 1000;
}

Json wire_call(const std::string& id, const std::string& name, const std::string& arguments) {
  return {
      {"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

std::string_view finish_reason(const Reply& reply) {
  if (reply.finish_reason != FinishReason::kStop) return "length";
  return reply.calls.empty() ? "stop" : "tool_calls";
}

// The inside of an object.
std::string spell_scored(std::string_view bytes, float log_probability) {
  return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", spell_token(bytes),
                     spell_score(log_probability),
                     fmt::join(std::vector<uint8_t>(bytes.begin(), bytes.end()), ","));
}

class ChatWriter final : public ChunkWriter {
 public:
  ChatWriter(Envelope envelope, const Field& body, bool is_scored)
      : ChunkWriter(std::move(envelope), body, "chat.completion.chunk"),
        is_scored_(is_scored),
        shows_reasoning_(body["include_reasoning"].flag().value_or(true)) {}

  void begin(std::span<const Token> /*prompt*/, const Tokenizer& /*tokenizer*/) override {
    send_chunk("delta", {{"role", "assistant"}});
  }

  void on_score(const ScoredToken& token) override {
    std::string alternatives;
    for (const auto& [bytes, log_probability] : token.alternatives) {
      append_item(alternatives, "{" + spell_scored(bytes, log_probability) + "}");
    }
    append_item(scores_, fmt::format(R"({{{},"top_logprobs":[{}]}})",
                                     spell_scored(token.bytes, token.log_probability.value_or(0)),
                                     alternatives));
  }

  void on_event(const Event& event) override {
    switch (event.kind) {
      case Event::Kind::kReasoning:
        if (shows_reasoning_) send_chunk("delta", {{"reasoning_content", event.text}});
        break;
      case Event::Kind::kText:
        send_chunk("delta", {{"content", event.text}});
        break;
      case Event::Kind::kCall:
        ++calls_;
        send_call(wire_call(event.call_id, event.text, ""));
        break;
      case Event::Kind::kArguments:
        send_call({{"function", {{"arguments", event.text}}}});
        break;
    }
  }

  void keep_alive() override { send_chunk("delta", Json::object()); }

  void end(const Reply& reply) override {
    // Content is null only beside calls.
    const bool is_blank = reply.text.empty() && reply.calls.empty();
    send_chunk("delta", is_blank ? Json{{"content", ""}} : Json::object(), finish_reason(reply));
    close_stream(reply);
  }

  std::string body(const Reply& reply) override {
    Json message{{"role", "assistant"}, {"content", nullptr}};
    if (!reply.text.empty() || reply.calls.empty()) message["content"] = reply.text;
    if (shows_reasoning_ && !reply.reasoning.empty())
      message["reasoning_content"] = reply.reasoning;
    for (const ToolCall& call : reply.calls) {
      message["tool_calls"].push_back(wire_call(call.id, call.name, call.arguments));
    }
    return whole("chat.completion", "message", std::move(message), finish_reason(reply), reply);
  }

 private:
  std::string take_scores() override {
    if (!is_scored_) return "null";
    return fmt::format(R"({{"content":[{}],"refusal":null}})", std::exchange(scores_, {}));
  }

  void send_call(Json piece) {
    piece["index"] = calls_ - 1;
    send_chunk("delta", {{"tool_calls", Json::array({std::move(piece)})}});
  }

  bool is_scored_;
  bool shows_reasoning_;
  std::string scores_;
  size_t calls_ = 0;
};

}  // namespace

Translation translate_chat(const Field& body, Envelope envelope) {
  refuse_if_set(body["functions"], "use tools");
  refuse_if_set(body["audio"], "this model writes only text");
  ChatRequest request = read_options(body, "max_completion_tokens", "stop");
  request.rules = read_rules(body);
  request.input = read_dialogue(body, request.rules);

  const size_t alternatives = read_alternatives(body["top_logprobs"]);
  const bool is_scored = body["logprobs"].flag().value_or(alternatives > 0);
  if (is_scored) request.logprobs = LogprobOptions{.alternatives = alternatives};
  return {.request = std::move(request),
          .writer = std::make_unique<ChatWriter>(std::move(envelope), body, is_scored),
          .gather_seconds = read_gather_seconds(body["stream_options"]["gather_ms"])};
}

}  // namespace spillway::api
