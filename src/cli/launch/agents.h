#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace spillway::cli {

// The server sends events throughout a prefill, so a silence is a hang. Claude Code takes no more.
inline constexpr std::chrono::milliseconds kSilenceLimit = std::chrono::minutes(30);
// A long prompt and a long reply from disk take hours.
inline constexpr std::chrono::milliseconds kRequestLimit = std::chrono::hours(24);

// What an agent is pointed at.
struct Backend {
  std::string url;  // without /v1
  std::string host;
  std::string api_key;  // may be empty
  std::string model;
  int64_t context = 0;
  int64_t output = 0;  // the longest reply, in tokens

  // Where Spillway keeps a file for this agent and this server.
  std::filesystem::path file_for(const std::string& agent) const;
};

using Variables = std::map<std::string, std::string>;

// How to start an agent. The key is in none of it.
struct Launch {
  std::vector<std::string> arguments;  // ahead of the user's
  Variables variables;
  std::string key_variable = "SPILLWAY_API_KEY";
  std::map<std::filesystem::path, std::string> files;
};

using Arguments = std::vector<std::string>;

// Each may move some of the user's arguments from `given` to its own.
Launch launch_claude(const Backend& backend, Arguments& given);
Launch launch_codex(const Backend& backend, Arguments& given);
Launch launch_opencode(const Backend& backend, Arguments& given);
Launch launch_openclaw(const Backend& backend, Arguments& given);

// Values by their path, such as "provider.models.0.id".
using SettingValue = std::variant<std::string, int64_t, bool, std::vector<std::string>>;
using Settings = std::vector<std::pair<std::string, SettingValue>>;

// One line of JSON. That of a printable value is TOML too.
std::string to_json(const SettingValue& value);
std::string to_json(const Settings& settings);

}  // namespace spillway::cli
