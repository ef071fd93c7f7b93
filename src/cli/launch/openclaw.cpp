#include <string_view>

#include "cli/launch/agents.h"

namespace spillway::cli {
namespace {

// OpenClaw replaces ${NAME} in a config's strings, and reads $${NAME} as that text.
std::string without_references(std::string text) {
  constexpr std::string_view kInName = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 2)) {
    const size_t end = text.find_first_not_of(kInName, at + 2);
    if (end != std::string::npos && text[end] == '}' && end > at + 2 && text[at + 2] > '9') {
      text.insert(at, "$");
    }
  }
  return text;
}

}  // namespace

Launch launch_openclaw(const Backend& backend, Arguments& given) {
  Launch launch;
  const std::string model = without_references(backend.model);
  const int64_t seconds = std::chrono::duration_cast<std::chrono::seconds>(kRequestLimit).count();
  const Settings settings{
      {"models.mode", "replace"},
      {"models.providers.spillway.baseUrl", backend.url + "/v1"},
      {"models.providers.spillway.apiKey", "${" + launch.key_variable + '}'},
      {"models.providers.spillway.api", "openai-completions"},
      {"models.providers.spillway.timeoutSeconds", seconds},
      {"models.providers.spillway.models.0.id", model},
      {"models.providers.spillway.models.0.name", model},
      {"models.providers.spillway.models.0.contextWindow", backend.context},
      {"models.providers.spillway.models.0.maxTokens", backend.output},
      {"models.providers.spillway.models.0.compat.supportsUsageInStreaming", true},
      {"agents.defaults.model.primary", "spillway/" + model},
      {"agents.defaults.timeoutSeconds", seconds},
      {"update.checkOnStart", false},
  };
  // It has no overrides, and its state holds providers and keys, so both are our own.
  const std::filesystem::path config = backend.file_for("openclaw");
  launch.files[config] = to_json(settings);
  launch.variables = {{"OPENCLAW_CONFIG_PATH", config},
                      {"OPENCLAW_STATE_DIR", config.parent_path()}};
  // Without --local it would talk to a gateway that is running, with that gateway's model.
  if (given.empty() || given.front().starts_with('-')) launch.arguments = {"tui", "--local"};
  return launch;
}

}  // namespace spillway::cli
