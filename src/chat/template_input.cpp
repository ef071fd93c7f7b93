#include "chat/template_input.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace spillway {
namespace {

constexpr std::array kRoles = {"system", "user", "assistant", "tool"};

// Templates want an object, and clients hand back whatever they were given, cut short or not.
Json arguments_of(const ToolCall& call) {
  if (call.arguments.empty()) return Json::object();
  try {
    if (Json parsed = parse_json(call.arguments, call.name); parsed.is_object()) return parsed;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): kept as text below.
  }
  return {{"arguments", call.arguments}};
}

Json describe(const Message& message) {
  Json json{{"role", kRoles.at(static_cast<size_t>(message.role))},
            {"content", fmt::to_string(fmt::join(message.parts, "\n\n"))}};
  // Given even when empty, or templates look for reasoning in the content and cut it there.
  if (message.role == Role::kAssistant) json["reasoning_content"] = message.reasoning;
  if (message.role == Role::kTool) json["tool_call_id"] = message.call_id;
  for (const ToolCall& call : message.calls) {
    json["tool_calls"].push_back(
        {{"id", call.id},
         {"type", "function"},
         {"function", {{"name", call.name}, {"arguments", arguments_of(call)}}}});
  }
  return json;
}

Json describe(const Tool& tool) {
  Json function{{"name", tool.name}};
  if (!tool.description.empty()) function["description"] = tool.description;
  function["parameters"] = tool.parameters;
  return {{"type", "function"}, {"function", std::move(function)}};
}

void wrap(Message& message, std::string_view tag) {
  message.role = Role::kUser;
  message.parts = {fmt::format("<{0}>\n{1}\n</{0}>", tag, fmt::join(message.parts, "\n\n"))};
}

void append(Message& to, Message& more) {
  std::ranges::move(more.parts, std::back_inserter(to.parts));
  to.cache_hint = more.cache_hint;
}

// Templates leave ids out, so only its place says which call a result answers.
void order_results(std::span<Message> messages) {
  for (auto caller = messages.begin(); caller != messages.end(); ++caller) {
    if (caller->calls.size() < 2) continue;
    std::map<std::string_view, size_t> places;
    for (const ToolCall& call : caller->calls) places.try_emplace(call.id, places.size());
    std::multimap<size_t, Message> results;  // keeps the order of equals
    for (auto next = caller + 1; next != messages.end() && next->role == Role::kTool; ++next) {
      const auto known = places.find(next->call_id);
      results.emplace(known == places.end() ? places.size() : known->second, std::move(*next));
    }
    std::ranges::move(std::views::values(results), caller + 1);
  }
}

// Templates take a user message that is all in these tags for a tool's.
bool is_users_own(const Message& message) {
  return message.role == Role::kUser &&
         (message.parts.empty() || !trim(message.parts.front()).starts_with("<tool_response>") ||
          !trim(message.parts.back()).ends_with("</tool_response>"));
}

}  // namespace

TemplateInput TemplateInput::of(std::span<const Message> messages, std::span<const Tool> tools) {
  TemplateInput input;
  for (const Message& message : messages) input.messages.push_back(describe(message));
  for (const Tool& tool : tools) input.tools.push_back(describe(tool));
  return input;
}

Json thinking_switches(const Thinking& thinking, const TemplateCaps& caps) {
  Json switches = Json::object();
  if (thinking.enabled) {
    for (const char* name : {"enable_thinking", "thinking"}) switches[name] = *thinking.enabled;
  }
  if (thinking.effort && caps.efforts) {
    switches["reasoning_effort"] = (*caps.efforts)[*thinking.effort];
  }
  if (thinking.keep) {
    switches["preserve_thinking"] = *thinking.keep;
    switches["clear_thinking"] = !*thinking.keep;
  }
  return switches;
}

TemplateCaps probe_template(FunctionRef<std::string(const TemplateInput&)> render,
                            std::string_view source) {
  const auto attempt = [&](const TemplateInput& input) -> std::optional<std::string> {
    try {
      return render(input);
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  const auto shows = [&](const TemplateInput& input, std::string_view after = "") {
    const std::string text = attempt(input).value_or("");
    return text.find("probe_sought", text.find(after)) != std::string::npos;
  };
  const auto input = [](const std::vector<Message>& messages, const std::vector<Tool>& tools = {}) {
    return TemplateInput::of(messages, tools);
  };
  const Message question{Role::kUser, {"probe_question"}};
  const Message instruction{Role::kSystem, {"probe_sought"}};
  const std::vector<Tool> one_tool{{"f", "A tool."}};
  const auto call = [](std::string name) {
    return Message{Role::kAssistant, {"probe_answer"}, {}, {{"call_1234", std::move(name), "{}"}}};
  };
  const auto result = [](std::string text) {
    return Message{Role::kTool, {std::move(text)}, {}, {}, "call_1234"};
  };
  const auto with_effort = [&](std::string_view word) {
    TemplateInput asked = input({question});
    asked.switches = {{"enable_thinking", true}, {"thinking", true}, {"reasoning_effort", word}};
    return attempt(asked);
  };
  TemplateInput with_schema = input({question});
  with_schema.data["response_schema"] = {{"title", "probe_sought"}};
  return {
      .system = shows(input({instruction, question})),
      .late_system = shows(input({question, instruction}), "probe_question"),
      .tools = shows(input({question}, {{"probe_sought", "A tool."}})),
      .calls = shows(input({question, call("probe_sought"), result("1")}, one_tool)),
      .results = shows(input({question, call("f"), result("probe_sought")}, one_tool)),
      .response_schema = shows(with_schema),
      .no_user = attempt(input({instruction, call("f"), result("1")}, one_tool)).has_value(),
      .efforts = EffortWords::probe(with_effort, source),
  };
}

std::vector<Message> arrange(std::vector<Message> messages, const TemplateCaps& caps) {
  order_results(messages);
  std::vector<Message> arranged;
  for (Message& message : messages) {
    if (message.role == Role::kTool && !caps.results) wrap(message, "tool_response");
    const bool is_late = message.role == Role::kSystem && !arranged.empty();
    if (is_late && arranged.back().role == Role::kSystem) {
      append(arranged.back(), message);
      continue;
    }
    if (is_late && !caps.late_system) {
      wrap(message, "system-reminder");
      // As a user message of its own, it would make the template drop the turn's reasoning.
      if (arranged.back().role != Role::kAssistant) {
        append(arranged.back(), message);
        continue;
      }
    }
    arranged.push_back(std::move(message));
  }
  if (!caps.no_user && std::ranges::none_of(arranged, is_users_own)) {
    const bool has_system = !arranged.empty() && arranged.front().role == Role::kSystem;
    arranged.insert(arranged.begin() + (has_system ? 1 : 0), {Role::kUser});
  }
  return arranged;
}

}  // namespace spillway
