#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "engine/engine.h"
#include "engine/prefix_cache/state_folder.h"

namespace spillway {

// Version 0.1.0 named a state folder by dated_key(), so the folder may hold another model's state.
// This opens that folder if its state is what `engine` computes, and ties it to `files_key` from
// then on. Otherwise it returns null.
std::unique_ptr<StateFolder> open_state_v1(const std::filesystem::path& root, Engine& engine,
                                           uint64_t files_key, std::optional<uint64_t> cap);

}  // namespace spillway
