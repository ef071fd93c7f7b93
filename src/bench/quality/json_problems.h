#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "api/field.h"
#include "bench/quality/eval.h"

namespace spillway::quality {

// The first `limit` problems of a JSON Lines file. Each has its number for an id.
std::vector<Problem> read_json_problems(const std::filesystem::path& file, size_t limit,
                                        Problem (*read)(const api::Field& line));

}  // namespace spillway::quality
