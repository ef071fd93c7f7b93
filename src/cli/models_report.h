#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "checkpoint/hub/inventory.h"
#include "engine/prefix_cache/saved_data.h"

namespace spillway::cli {

// All that is on disk for models.
struct Holdings {
  std::filesystem::path cache;
  std::vector<hub::CachedRepo> downloads;
  std::filesystem::path saved_folder;
  std::vector<SavedModel> saved;
  uint64_t rates_bytes = 0;
};

// What `models --json` prints.
Json describe_holdings(const Holdings& holdings);
// The same, for people.
std::string tabulate_holdings(const Holdings& holdings);

}  // namespace spillway::cli
