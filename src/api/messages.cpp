// Anthropic's messages.

#include <utility>
#include <vector>

#include "api/api.h"
#include "api/dialogue.h"
#include "api/json_text.h"
#include "api/output_format.h"
#include "api/reading.h"

namespace spillway::api {
namespace {

// Clients drop a thinking block that has no signature. Ours proves nothing, and none is checked.
constexpr std::string_view kSignature = "c3BpbGx3YXk=";

Message read_result(const Field& block) {
  Message result{.role = Role::kTool,
                 .call_id = block["tool_use_id"].take_text(),
                 .cache_hint = static_cast<bool>(block["cache_control"])};
  if (block["is_error"].flag().value_or(false)) result.parts.emplace_back("[The tool failed.]");
  add_content(result, block["content"]);
  return result;
}

void add_assistant_block(Message& message, const Field& block) {
  const std::string_view type = block["type"].text();
  if (type == "thinking") add_reasoning(message, block["thinking"].text());
  if (type == "tool_use") {
    message.calls.push_back({.id = block["id"].take_text(),
                             .name = block["name"].take_text(),
                             .arguments = dump(block["input"].take_object())});
  }
  add_block(message, block);
}

// Each tool result becomes a message of its own, ahead of the words that came with it.
void add_message(std::vector<Message>& messages, Role role, const Field& content) {
  Message message{.role = role};
  if (role == Role::kAssistant && !messages.empty() && messages.back().role == role) {
    message = std::move(messages.back());
    messages.pop_back();
  }
  const size_t earlier = messages.size();
  if (!content.is_list()) add_content(message, content);
  for (const Field& block : content.is_list() ? content.items() : std::vector<Field>()) {
    if (role == Role::kAssistant) {
      add_assistant_block(message, block);
    } else if (block["type"].text() == "tool_result") {
      messages.push_back(read_result(block));
    } else {
      add_block(message, block);
    }
  }
  const bool may_be_blank = role != Role::kSystem && messages.size() == earlier;
  if (may_be_blank || !message.parts.empty()) messages.push_back(std::move(message));
}

// Whether `edit` leaves the reasoning of more turns than the last.
bool keeps_thinking(const Field& edit) {
  const Field keep = edit["keep"];
  if (keep.is_text()) return keep.text() == "all";
  return keep["type"].text_or("") == "all" || keep["value"].count().value_or(1) > 1;
}

Thinking read_thinking(const Field& body) {
  Thinking thinking;
  read_effort(thinking, body["output_config"]["effort"]);
  thinking.enabled = false;  // in this API, until it is asked for
  for (const Field& edit : body["context_management"]["edits"].items()) {
    if (edit["type"].text().starts_with("clear_thinking")) thinking.keep = keeps_thinking(edit);
  }
  return thinking;
}

Dialogue read_dialogue(const Field& body, const ReplyRules& rules) {
  Dialogue dialogue{.thinking = read_thinking(body)};
  std::vector<Message>& messages = dialogue.messages;
  add_message(messages, Role::kSystem, body["system"]);
  for (const Field& message : body["messages"].required().items()) {
    const Role role = read_role(message["role"]);
    add_message(messages, role,
                role == Role::kSystem ? message["content"] : message["content"].required());
  }
  const bool only_starts_reply = messages.size() == 1 && messages.back().role == Role::kAssistant &&
                                 messages.back().calls.empty();
  if (messages.empty() || only_starts_reply || body["messages"].json().empty()) {
    body["messages"].reject("must hold a message to answer");
  }
  complete_dialogue(dialogue, rules, body, FinalMessage::kContinued);
  if (body["cache_control"]) messages.back().cache_hint = true;
  return dialogue;
}

ReplyRules read_rules(const Field& body) {
  using enum ReplyRules::Calls;
  const Field choice = body["tool_choice"];
  const Field format = body["output_format"] ? body["output_format"]  // its name while in beta
                                             : body["output_config"]["format"];
  ReplyRules rules{.parallel = !choice["disable_parallel_tool_use"].flag().value_or(false)};
  read_output_format(rules, body, format);
  for (const Field& tool : body["tools"].items()) {
    // The others are hosted, or known to Claude without a schema.
    if (tool["type"].text_or("custom") != "custom") continue;
    rules.tools.push_back(read_tool(tool, "input_schema"));
  }
  if (!choice) return rules;
  rules.calls = choice["type"]
                    .required()
                    .one_of<ReplyRules::Calls>(
                        {{"auto", kAuto}, {"none", kNone}, {"any", kRequired}, {"tool", kRequired}})
                    .value_or(kAuto);
  if (choice["type"].text() == "tool") rules.only.push_back(choice["name"].take_text());
  return rules;
}

Json usage(const Reply& reply) {
  return {{"input_tokens", reply.prompt_tokens - reply.cache_hit.tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", reply.cache_hit.tokens},
          {"output_tokens", reply.generated_tokens},
          {"output_tokens_details", {{"thinking_tokens", reply.reasoning_tokens}}}};
}

std::string_view stop_reason(const Reply& reply) {
  if (reply.finish_reason == FinishReason::kContextFull) return "model_context_window_exceeded";
  if (reply.finish_reason != FinishReason::kStop) return "max_tokens";
  if (reply.stop_string) return "stop_sequence";
  return reply.calls.empty() ? "end_turn" : "tool_use";
}

Json ending(const Reply& reply) {
  return {{"stop_reason", stop_reason(reply)},
          {"stop_sequence", reply.stop_string ? Json(*reply.stop_string) : Json()}};
}

Json no_ending() { return {{"stop_reason", nullptr}, {"stop_sequence", nullptr}}; }

struct Block {
  Event::Kind kind = Event::Kind::kText;  // that opened it
  std::string id;
  std::string name;
  std::string text;  // or the arguments

  Json to_json(bool is_closed) const {
    if (kind == Event::Kind::kText) return {{"type", "text"}, {"text", text}};
    if (kind == Event::Kind::kReasoning) {
      return {{"type", "thinking"}, {"thinking", text}, {"signature", is_closed ? kSignature : ""}};
    }
    const Json input = parse_prefix(text);
    return {{"type", "tool_use"},
            {"id", id},
            {"name", name},
            {"input", input.is_object() ? input : Json::object()}};
  }

  Json delta(std::string_view piece) const {
    if (kind == Event::Kind::kText) return {{"type", "text_delta"}, {"text", piece}};
    if (kind == Event::Kind::kReasoning) return {{"type", "thinking_delta"}, {"thinking", piece}};
    return {{"type", "input_json_delta"}, {"partial_json", piece}};
  }
};

class MessageWriter final : public Writer {
 public:
  using Writer::Writer;

  // What is cached is not known yet, so the last message_delta corrects these counts.
  void begin(std::span<const Token> prompt, const Tokenizer& /*tokenizer*/) override {
    const Json so_far = message(no_ending(), usage({.prompt_tokens = prompt.size()}));
    stream().send_event({{"type", "message_start"}, {"message", so_far}});
  }

  void on_event(const Event& event) override {
    if (event.kind == Event::Kind::kCall) {
      open({.kind = event.kind, .id = event.call_id, .name = event.text});
      return;
    }
    const bool continues = event.kind == Event::Kind::kArguments ||
                           (!blocks_.empty() && blocks_.back().kind == event.kind);
    if (!continues) open({.kind = event.kind});
    blocks_.back().text += event.text;
    send_delta(blocks_.back().delta(event.text));
  }

  // Pings do not satisfy Claude Code, and a block that was opened on a guess might stay empty.
  void keep_alive() override {
    if (blocks_.empty()) {
      send_message_delta(no_ending(), {{"output_tokens", 0}});
    } else {
      send_delta(blocks_.back().delta(""));
    }
  }

  void end(const Reply& reply) override {
    close();
    send_message_delta(ending(reply), usage(reply));
    stream().send_event({{"type", "message_stop"}});
  }

  void fail(const Failure& failure) override { stream().send_event(anthropic_error(failure)); }

  std::string body(const Reply& reply) override {
    return dump(message(ending(reply), usage(reply)));
  }

 private:
  Json message(const Json& stop, const Json& counts) const {
    Json whole{{"id", envelope().id},       {"type", "message"},        {"role", "assistant"},
               {"model", envelope().model}, {"content", Json::array()}, {"usage", counts}};
    whole.update(stop);
    for (const Block& block : blocks_) whole["content"].push_back(block.to_json(true));
    return whole;
  }

  void open(Block block) {
    close();
    stream().send_event({{"type", "content_block_start"},
                         {"index", blocks_.size()},
                         {"content_block", block.to_json(false)}});
    blocks_.push_back(std::move(block));
  }

  void close() {
    if (blocks_.empty()) return;
    if (blocks_.back().kind == Event::Kind::kReasoning) {
      send_delta({{"type", "signature_delta"}, {"signature", kSignature}});
    }
    stream().send_event({{"type", "content_block_stop"}, {"index", blocks_.size() - 1}});
  }

  void send_delta(Json delta) {
    stream().send_event({{"type", "content_block_delta"},
                         {"index", blocks_.size() - 1},
                         {"delta", std::move(delta)}});
  }

  void send_message_delta(const Json& stop, const Json& counts) {
    stream().send_event({{"type", "message_delta"}, {"delta", stop}, {"usage", counts}});
  }

  std::vector<Block> blocks_;  // the last one is open
};

}  // namespace

Translation translate_message(const Field& body, Envelope envelope) {
  ChatRequest request = read_options(body, "max_tokens", "stop_sequences");
  request.rules = read_rules(body);
  request.input = read_dialogue(body, request.rules);
  return {std::move(request), std::make_unique<MessageWriter>(std::move(envelope))};
}

}  // namespace spillway::api
