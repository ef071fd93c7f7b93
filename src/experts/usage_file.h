#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "experts/catalog.h"
#include "experts/usage.h"

// A model's Usage on disk, as a SavedJson: {"layers": [{"steps": N, "rates": [...]}, ...]}, with
// each rate in millionths.
namespace spillway {

// In the user's cache folder.
std::filesystem::path usage_file_of(const Checkpoint& checkpoint);

// What the file does not tell of the catalog's layers is unused. `path` may be empty.
Usage read_usage(const std::filesystem::path& path, const ExpertCatalog& catalog);
// Keeps any further layers in the file, which are those of a draft head.
void write_usage(const std::filesystem::path& path, const Usage& usage);

}  // namespace spillway
