#include "cli/launch/agents.h"
#include "cli/launch/process.h"
#include "server/http/address.h"

namespace spillway::cli {
namespace {

// Claude Code assumes the window of any of its own models that a name reminds it of. The server
// answers to every name.
std::string safe_name(const std::string& model) {
  const std::string name = http::to_lower(model);
  for (const char* word : {"claude", "opus", "sonnet", "haiku", "fable"}) {
    if (name.find(word) != std::string::npos) return "spillway";
  }
  return model;
}

}  // namespace

Launch launch_claude(const Backend& backend, Arguments& /*given*/) {
  const std::string silence = std::to_string(kSilenceLimit.count());
  const std::string request = std::to_string(kRequestLimit.count());
  Variables variables{
      {"ANTHROPIC_BASE_URL", backend.url},
      {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(backend.context)},
      {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(backend.output)},
      // Or else it rewrites the model "opus" as "opus[1m]" in the user's settings.
      {"CLAUDE_CODE_DISABLE_1M_CONTEXT", "1"},
      {"API_TIMEOUT_MS", request},
      {"API_FORCE_IDLE_TIMEOUT", "0"},
      {"CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS", request},
      {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", silence},
      {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"},
      {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
      {"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"},
  };
  for (const char* role : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_FABLE_MODEL",
                           "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                           "ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"}) {
    variables[role] = safe_name(backend.model);
  }
  variables.merge(bypass_proxies(backend.host));

  // The user's settings files outrank the environment, and --settings outranks them.
  Settings settings{{"skipWebFetchPreflight", true}};
  for (const auto& [name, value] : variables) settings.emplace_back("env." + name, value);
  // With this, it takes no provider, address or key from any settings file.
  variables["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1";
  return {{"--settings", to_json(settings)}, variables, "ANTHROPIC_AUTH_TOKEN"};
}

}  // namespace spillway::cli
