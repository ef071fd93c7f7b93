#include <string_view>

#include "base/error.h"
#include "cli/launch/agents.h"

namespace spillway::cli {
namespace {

// OpenCode replaces {env:NAME} and {file:PATH} in a config's text, before it parses it.
std::string without_references(std::string json) {
  for (const std::string_view opening : {"{env:", "{file:"}) {
    for (size_t at = json.find(opening); at != std::string::npos; at = json.find(opening, at)) {
      json.replace(at, 1, "\\u007b");
    }
  }
  return json;
}

}  // namespace

Launch launch_opencode(const Backend& backend, Arguments& /*given*/) {
  if (backend.api_key.find_first_of("\"\\{") != std::string::npos) {
    throw Error("OpenCode cannot take an API key with \", \\ or {{ in it; use another");
  }
  std::string config = without_references(to_json(Settings{
      {"model", "spillway/local"},
      {"small_model", "spillway/local"},
      {"enabled_providers.0", "spillway"},
      {"share", "disabled"},
      {"autoupdate", false},
      {"provider.spillway.npm", "@ai-sdk/openai-compatible"},
      {"provider.spillway.name", "Spillway"},
      {"provider.spillway.models.local.id", backend.model},
      {"provider.spillway.models.local.name", backend.model},
      {"provider.spillway.models.local.limit.context", backend.context},
      {"provider.spillway.models.local.limit.output", backend.output},
      {"provider.spillway.options.baseURL", backend.url + "/v1"},
      {"provider.spillway.options.timeout", kRequestLimit.count()},
      {"provider.spillway.options.headerTimeout", kSilenceLimit.count()},
      {"provider.spillway.options.chunkTimeout", kSilenceLimit.count()},
      {"provider.spillway.options.apiKey", "KEY"},
  }));
  Launch launch;
  // The one reference that is meant.
  config.replace(config.rfind("KEY"), 3, "{env:" + launch.key_variable + '}');
  // This outranks the user's and the project's files.
  launch.variables = {{"OPENCODE_CONFIG_CONTENT", config}, {"OPENCODE_DISABLE_MODELS_FETCH", "1"}};
  return launch;
}

}  // namespace spillway::cli
