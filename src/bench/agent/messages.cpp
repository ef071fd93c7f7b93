#include "bench/agent/messages.h"

namespace spillway::agent {

Json message(const char* role, const std::string& content) {
  return {{"role", role}, {"content", content}};
}

Json calling(const std::string& text, const std::vector<Call>& calls) {
  Json reply = message("assistant", text);
  for (const auto& [id, name, arguments] : calls) {
    reply["tool_calls"].push_back({{"id", id},
                                   {"type", "function"},
                                   {"function", {{"name", name}, {"arguments", arguments}}}});
  }
  return reply;
}

Json result_of(const Call& call, const std::string& content) {
  return {{"role", "tool"}, {"tool_call_id", call.id}, {"content", content}};
}

Json tool(const char* name, const char* description, const std::vector<Parameter>& parameters) {
  Json schema = {{"type", "object"}, {"properties", Json::object()}, {"required", Json::array()}};
  for (const Parameter& parameter : parameters) {
    schema["properties"][parameter.name] = {{"type", parameter.type},
                                            {"description", parameter.description}};
    schema["required"].push_back(parameter.name);
  }
  return {{"type", "function"},
          {"function", {{"name", name}, {"description", description}, {"parameters", schema}}}};
}

}  // namespace spillway::agent
