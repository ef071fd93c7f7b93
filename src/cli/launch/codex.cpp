#include <algorithm>

#include "cli/launch/agents.h"

namespace spillway::cli {
namespace {

constexpr int64_t kLongestToolResult = 10000;  // in tokens, as for Codex's own models

// A model in a catalog must bring its own.
constexpr const char* kInstructions =
    R"(You are a coding agent in Codex, a program that runs in the user's terminal. You and the user share a workspace.

- Work until the task is done. Ask only when you cannot go on without an answer.
- Read the code before you change it. Search with `rg`, and follow the AGENTS.md files that cover what you touch.
- Keep changes small and in the style of their surroundings. Check them by building or testing where you can.
- Leave alone changes that you did not make. Do not commit, or run destructive commands, unless asked to.
- End with a short account of what you did and of what you could not check.

Edit files with the apply_patch tool. Paths are relative to the workspace, and a patch has this form:

*** Begin Patch
*** Add File: new.txt
+a line of the new file
*** Update File: old.txt
@@
 a line that stays, for context
-a line to remove
+a line to add
*** Delete File: gone.txt
*** End Patch)";

// For a model that it does not know, Codex sends images, and asks for apply_patch without offering
// that tool.
Settings catalog(const Backend& backend) {
  Settings model{
      {"slug", backend.model},
      {"display_name", backend.model},
      {"base_instructions", kInstructions},
      {"context_window", backend.context},
      {"input_modalities.0", "text"},
      {"shell_type", "unified_exec"},
      {"apply_patch_tool_type", "freeform"},
      {"truncation_policy.mode", "tokens"},
      {"truncation_policy.limit", std::min(kLongestToolResult, backend.output)},
      {"visibility", "list"},
      {"priority", int64_t{0}},
      {"supported_in_api", true},
      {"support_verbosity", false},
      {"supported_reasoning_levels", std::vector<std::string>()},
      {"experimental_supported_tools", std::vector<std::string>()},
  };
  for (auto& [path, value] : model) path.insert(0, "models.0.");
  return model;
}

// Codex keeps only the overrides of the innermost subcommand that has any, so the user's must stand
// with ours.
void move_overrides(Arguments& given, Arguments& ours) {
  for (auto word = given.begin(); word != given.end() && *word != "--";) {
    const bool is_apart = (*word == "-c" || *word == "--config") && word + 1 != given.end();
    const auto value = is_apart ? word + 1 : word;
    const bool is_flag = is_apart || word->starts_with("-c") || word->starts_with("--config=");
    if (is_flag && value->find('=') != std::string::npos) {
      ours.insert(ours.end(), word, value + 1);
      word = given.erase(word, value + 1);
    } else {
      ++word;
    }
  }
}

}  // namespace

Launch launch_codex(const Backend& backend, Arguments& given) {
  Launch launch;
  const std::filesystem::path catalog_file = backend.file_for("codex");
  launch.files[catalog_file] = to_json(catalog(backend));
  // Overrides outrank every config file. Codex has no setting for the length of a reply.
  const Settings settings{
      {"model", backend.model},
      {"review_model", backend.model},
      {"model_catalog_json", catalog_file.string()},
      {"model_context_window", backend.context},
      {"model_provider", "spillway"},
      {"model_providers.spillway.name", "Spillway"},
      {"model_providers.spillway.base_url", backend.url + "/v1"},
      {"model_providers.spillway.wire_api", "responses"},
      {"model_providers.spillway.env_key", launch.key_variable},
      {"model_providers.spillway.stream_idle_timeout_ms", kSilenceLimit.count()},
      {"web_search", "disabled"},
      {"check_for_update_on_startup", false},
      {"analytics.enabled", false},
      {"feedback.enabled", false},
      {"features.apps", false},
      {"features.plugins", false},
  };
  for (const auto& [path, value] : settings) {
    launch.arguments.insert(launch.arguments.end(), {"-c", path + '=' + to_json(value)});
  }
  move_overrides(given, launch.arguments);
  return launch;
}

}  // namespace spillway::cli
