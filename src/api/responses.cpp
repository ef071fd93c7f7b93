// Reads a request to OpenAI's responses API.

#include "api/responses.h"

#include <fmt/ranges.h>

#include <optional>
#include <utility>
#include <vector>

#include "api/dialogue.h"
#include "api/json_text.h"
#include "api/output_format.h"
#include "api/reading.h"

namespace spillway::api {
namespace {

using Kind = ToolOrigin::Kind;

constexpr size_t kMaxNameBytes = 256;  // a namespace's is repeated for each of its tools
constexpr std::string_view kStateless = "nothing is stored, so send the whole history as input";

// Of a tool, or of a call once "_call" or "_tool_call" is taken off.
std::optional<Kind> kind_of(std::string_view type) {
  if (type == "function") return Kind::kFunction;
  if (type == "custom" || type == "custom_tool") return Kind::kCustom;
  if (type == "tool_search") return Kind::kToolSearch;
  if (type == "local_shell") return Kind::kLocalShell;
  return std::nullopt;
}

std::string read_name(const Field& name) {
  if (name.text().size() > kMaxNameBytes) {
    name.reject(fmt::format("is longer than {} bytes", kMaxNameBytes));
  }
  return std::string(name.text());
}

// From a tool, a call to it or a choice of it.
ToolOrigin read_origin(Kind kind, const Field& field, const Field& space) {
  if (kind == Kind::kToolSearch) return {kind, "tool_search"};
  if (kind == Kind::kLocalShell) return {kind, "local_shell"};
  return {kind, read_name(field["name"]), space ? read_name(space) : ""};
}

std::string flat_name(const ToolOrigin& origin) {
  const bool needs_joint = !origin.space.empty() && !origin.space.ends_with("__");
  return origin.space + (needs_joint ? "__" : "") + origin.name;
}

Json strict_object(const Json& properties, std::string_view required) {
  return {{"type", "object"},
          {"properties", properties},
          {"required", Json::array({required})},
          {"additionalProperties", false}};
}

Tool as_function(Kind kind, const Field& field) {
  if (kind == Kind::kFunction) return read_tool(field, "parameters");
  Tool tool{.description = std::string(field["description"].text_or(""))};
  if (kind == Kind::kToolSearch) {
    tool.parameters = field["parameters"]
                          ? field["parameters"].take_object()
                          : strict_object({{"query", {{"type", "string"}}}}, "query");
    return tool;
  }
  tool.strict = true;
  if (kind == Kind::kLocalShell) {
    tool.description = "Runs a program with its arguments, and returns its output.";
    tool.parameters =
        strict_object({{"command", {{"type", "array"}, {"items", {{"type", "string"}}}}},
                       {"working_directory", {{"type", "string"}}},
                       {"timeout_ms", {{"type", "integer"}}}},
                      "command");
    return tool;
  }
  tool.parameters = strict_object({{"input", {{"type", "string"}}}}, "input");
  if (const Field grammar = field["format"]["definition"]) {
    tool.description.append("\n\nThe input follows this grammar:\n").append(grammar.text());
  }
  return tool;
}

std::string read_arguments(Kind kind, const Field& call) {
  if (kind == Kind::kFunction) return call["arguments"].take_text();
  if (kind == Kind::kCustom) return dump({{"input", call["input"].take_text()}});
  if (kind == Kind::kToolSearch) return dump(call["arguments"].json());
  Json arguments = Json::object();
  for (const std::string_view key : {"command", "working_directory", "timeout_ms"}) {
    if (const Field value = call["action"].required()[key]) arguments[key] = value.json();
  }
  return dump(arguments);
}

std::string read_call_id(const Field& item) {
  return std::string(item["call_id"].text_or(item["id"].text_or("")));
}

bool is_unfinished(const Field& item) {
  const std::string_view status = item["status"].text_or("completed");
  return status == "incomplete" || status == "in_progress";
}

class Reader {
 public:
  explicit Reader(const Field& body) {
    add_tools(body["tools"]);
    if (const Field instructions = body["instructions"]) {
      add_content(messages.emplace_back(Message{.role = Role::kSystem}), instructions);
      if (messages.back().parts.empty()) messages.pop_back();
    }
    const size_t before_input = messages.size();
    const Field input = body["input"];
    if (input.is_text()) {
      if (!input.text().empty()) add_content(messages.emplace_back(), input);
    } else {
      for (const Field& item : input.items()) {
        add_item(item);
        resumes_ = is_unfinished(item);
      }
    }
    has_input = messages.size() > before_input;
  }

  // vLLM continues a final item that says that it is unfinished.
  FinalMessage final_message() const {
    return resumes_ ? FinalMessage::kContinued : FinalMessage::kAnswered;
  }

  std::vector<Message> messages;
  std::vector<Tool> tools;
  ResponseStyle style;
  bool has_input = false;

 private:
  // Returns the names by which the model knows them.
  std::vector<std::string> add_tools(const Field& list, const std::optional<Field>& space = {}) {
    std::vector<std::string> names;
    for (const Field& field : list.items()) {
      const std::string_view type = field["type"].text();
      if (type == "namespace" && !space) {
        for (std::string& name : add_namespace(field)) names.push_back(std::move(name));
      }
      const std::optional<Kind> kind = kind_of(type);
      if (!kind || field["execution"].text_or("client") != "client") continue;  // hosted
      const ToolOrigin origin = read_origin(*kind, field, space.value_or(field["namespace"]));
      names.push_back(flat_name(origin));
      if (++declared_ > kMaxTools) list.reject(fmt::format("brings the tools over {}", kMaxTools));
      if (!style.origins.try_emplace(names.back(), origin).second) continue;
      tools.push_back(as_function(*kind, field));
      tools.back().name = names.back();
    }
    return names;
  }

  // Its description goes to the first of its tools, so that the prompt has it once.
  std::vector<std::string> add_namespace(const Field& field) {
    const size_t first = tools.size();
    std::vector<std::string> names = add_tools(field["tools"], field["name"].required());
    const std::string_view description = field["description"].text_or("");
    if (first < tools.size() && !description.empty()) {
      tools[first].description.insert(0, "\n\n").insert(0, description);
    }
    return names;
  }

  // One reply is several items in a row.
  Message& assistant_message() {
    if (messages.empty() || messages.back().role != Role::kAssistant) {
      messages.push_back({.role = Role::kAssistant});
    }
    return messages.back();
  }

  Message& add_result(const Field& item) {
    return messages.emplace_back(Message{.role = Role::kTool, .call_id = read_call_id(item)});
  }

  void add_item(const Field& item) {
    const std::string_view type = item["type"].text_or("message");
    if (type == "message") {
      const Role role = read_role(item["role"]);
      if (role == Role::kAssistant) {
        add_answer(item["content"].required());
      } else {
        add_content(messages.emplace_back(Message{.role = role}), item["content"].required());
      }
    } else if (type.starts_with("input_")) {
      add_block(messages.emplace_back(), item);
    } else if (type == "reasoning") {
      add_reasoning_item(item);
    } else if (type == "tool_search_output") {
      const std::vector<std::string> names = add_tools(item["tools"]);
      add_result(item).parts.push_back(
          names.empty() ? "No tool was found."
                        : fmt::format("These tools can now be called: {}", fmt::join(names, ", ")));
    } else if (type == "additional_tools") {
      add_tools(item["tools"]);
    } else if (type == "item_reference") {
      item.reject(fmt::format("is an item_reference; {}", kStateless));
    } else if (const auto kind = kind_of(type.substr(0, type.rfind("_call")))) {
      if (type.ends_with("_call_output")) add_content(add_result(item), item["output"]);
      if (type.ends_with("_call")) add_call(*kind, item);
    }
  }

  void add_answer(const Field& content) {
    std::vector<std::string>& parts = assistant_message().parts;
    const size_t before = parts.size();
    add_content(messages.back(), content);
    if (!resumes_ || before == 0 || parts.size() == before) return;
    parts[before - 1] += parts[before];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(before));
  }

  void add_reasoning_item(const Field& item) {
    std::vector<Field> parts = item["content"].items();
    if (parts.empty()) parts = item["summary"].items();
    for (const Field& part : parts) {
      const std::string_view text = part["text"].text_or("");
      if (std::exchange(resumes_, false)) {
        assistant_message().reasoning += text;
      } else {
        add_reasoning(assistant_message(), text);
      }
    }
  }

  void add_call(Kind kind, const Field& item) {
    assistant_message().calls.push_back(
        {.id = read_call_id(item),
         .name = flat_name(read_origin(kind, item, item["namespace"])),
         .arguments = read_arguments(kind, item)});
  }

  size_t declared_ = 0;
  bool resumes_ = false;  // the last item was cut short, so what follows goes on from it
};

void allow(ReplyRules& rules, const Field& tool) {
  if (const auto kind = kind_of(tool["type"].text())) {
    rules.only.push_back(flat_name(read_origin(*kind, tool, tool["namespace"])));
  }
}

void read_tool_choice(ReplyRules& rules, const Field& choice) {
  if (!choice.is_object()) {
    rules.calls = read_call_mode(choice);
  } else if (choice["type"].text() == "allowed_tools") {
    rules.calls = read_call_mode(choice["mode"]);
    for (const Field& tool : choice["tools"].items()) allow(rules, tool);
    if (rules.only.empty()) rules.calls = ReplyRules::Calls::kNone;
  } else {
    rules.calls = ReplyRules::Calls::kRequired;
    rules.parallel = false;
    allow(rules, choice);
    if (rules.only.empty()) choice.reject("names a hosted tool, and there are none");
  }
}

Thinking read_thinking(const Field& body) {
  Thinking thinking;
  read_effort(thinking, body["reasoning"]["effort"]);
  const std::string_view context = body["reasoning"]["context"].text_or("auto");
  if (context != "auto") thinking.keep = context == "all_turns";
  return thinking;
}

}  // namespace

Translation translate_response(const Field& body, Envelope envelope) {
  for (const std::string_view key : {"previous_response_id", "conversation", "prompt"}) {
    refuse_if_set(body[key], kStateless);
  }
  refuse_if_set(body["background"], "stream the response instead");
  if (read_alternatives(body["top_logprobs"]) > 0) {
    body["top_logprobs"].reject("is not supported here; use chat completions");
  }
  ChatRequest request = read_options(body, "max_output_tokens", "stop");

  Reader reader(body);
  request.rules = {.tools = std::move(reader.tools),
                   .parallel = body["parallel_tool_calls"].flag().value_or(true)};
  read_output_format(request.rules, body, body["text"]["format"]);
  read_tool_choice(request.rules, body["tool_choice"]);
  reader.style.calls = request.rules.calls;
  reader.style.parallel = request.rules.parallel;
  reader.style.has_output_limit = request.max_tokens.value_or(kNoOutputLimit) < kNoOutputLimit;
  reader.style.summarises = body["reasoning"]["summary"].text_or("none") != "none";

  Dialogue dialogue{std::move(reader.messages), read_thinking(body)};
  complete_dialogue(dialogue, request.rules, body, reader.final_message());
  request.input = std::move(dialogue);
  return {.request = std::move(request),
          .writer = make_response_writer(std::move(envelope), std::move(reader.style)),
          .is_probe = !reader.has_input,
          .streams_overflow = true};  // Codex compacts on no other sign
}

}  // namespace spillway::api
