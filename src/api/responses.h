#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "api/api.h"

// What reading a request to OpenAI's responses API tells the writing of its reply.
namespace spillway::api {

// The model sees every tool as a function with a plain name. This is what the client called it.
struct ToolOrigin {
  enum class Kind : uint8_t { kFunction, kCustom, kToolSearch, kLocalShell };

  Kind kind = Kind::kFunction;
  std::string name;
  std::string space;  // its namespace, if any
};

struct ResponseStyle {
  std::map<std::string, ToolOrigin, std::less<>> origins;  // by the name that the model knows
  ReplyRules::Calls calls = ReplyRules::Calls::kAuto;
  bool parallel = true;
  bool has_output_limit = false;
  bool summarises = false;  // reasoning goes where a summary would, which is what clients show
};

std::unique_ptr<Writer> make_response_writer(Envelope envelope, ResponseStyle style);

}  // namespace spillway::api
