#include "cli/state_flags.h"

#include <spdlog/spdlog.h>

#include "base/byte_size.h"
#include "checkpoint/model_key.h"
#include "cli/model_names.h"
#include "cli/setters.h"
#include "engine/prefix_cache/saved_data.h"
#include "engine/prefix_cache/state_migration.h"

namespace spillway::cli {

std::vector<Flag> StateFlags::flags() {
  return {
      {"--private", "", "Keep users' text out of every file", set_true(keep_private)},
      {"--state-size", "SIZE", "Most disk for the saved state of all models (default: 16G)",
       [this](const std::string& text) { size = text == "0" ? 0 : parse_bytes(text); }},
  };
}

std::unique_ptr<StateFolder> StateFlags::open(const std::string& model, Engine& engine) const {
  if (keep_private || size == 0) return nullptr;
  const Checkpoint& checkpoint = engine.setup().model->checkpoint();
  const uint64_t files = files_key(checkpoint);
  const uint64_t key = state_key(files, engine.setup());
  const std::filesystem::path root = StateFolder::default_root();
  try {
    std::unique_ptr<StateFolder> folder;
    std::error_code absent;
    if (!std::filesystem::exists(StateFolder::path_in(root, key), absent)) {
      folder = open_state_v1(root, engine, files, size);
    }
    if (!folder) folder = std::make_unique<StateFolder>(root, key, size);
    if (!folder->writable()) {
      spdlog::warn("another Spillway is saving this model's state, so this one only reads it");
    }
    for (const uint64_t each : {folder->key(), model_key(checkpoint)}) {
      name_saved_data(each, saved_name(model));
    }
    return folder;
  } catch (const Error& error) {
    spdlog::warn("state is not saved: {}", error.what());
    return nullptr;
  }
}

}  // namespace spillway::cli
