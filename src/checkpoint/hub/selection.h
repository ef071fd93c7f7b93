#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "checkpoint/hub/listing.h"

// Which of a repository's files the engine needs.
namespace spillway::hub {

struct Selection {
  std::vector<RepoFile> files;
  size_t first_weights = 0;  // the files before this one are the config and the like
  std::string gguf;  // the first part; empty for safetensors, where the folder is what is opened
};

// The index of shards, if select_files() will need to read it; else null.
const RepoFile* needed_index(const ModelId& id, const Listing& listing);

// `index` is a copy of needed_index(), or empty. Throws unless the files make one whole model.
Selection select_files(const ModelId& id, const Listing& listing,
                       const std::filesystem::path& index);

}  // namespace spillway::hub
