#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/json.h"

// The pieces of a request to OpenAI's chat completions.
namespace spillway::agent {

struct Request {
  std::vector<Json> messages;
  std::vector<Json> tools;
};

struct Call {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, if the model wrote it well
};

Json message(const char* role, const std::string& content);
// An assistant's message, and the result of one of its calls.
Json calling(const std::string& text, const std::vector<Call>& calls);
Json result_of(const Call& call, const std::string& content);

struct Parameter {
  const char* name;
  const char* type;
  const char* description;
};

// All the parameters are required.
Json tool(const char* name, const char* description, const std::vector<Parameter>& parameters);

}  // namespace spillway::agent
