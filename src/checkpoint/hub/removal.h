#pragma once

#include <cstdint>
#include <filesystem>

#include "checkpoint/hub/model_id.h"

namespace spillway::hub {

// Removes a repository from the cache, or with a quantisation only that GGUF model and a
// companion that no other needs, in every revision. Returns the bytes freed. Throws Error, having
// removed nothing, if it is not there, is being downloaded, or is open in a process that this user
// can see.
uint64_t remove_from_cache(const std::filesystem::path& cache, const ModelId& id);

}  // namespace spillway::hub
