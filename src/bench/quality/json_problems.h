#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "bench/quality/exam.h"
#include "server/api/field.h"

namespace spillway::quality {

// The first `limit` problems of a JSON Lines file. Each has its number for an id.
std::vector<Problem> read_json_problems(const std::filesystem::path& file, size_t limit,
                                        Problem (*read)(const server::Field& line));

}  // namespace spillway::quality
