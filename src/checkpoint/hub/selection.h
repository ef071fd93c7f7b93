#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "checkpoint/hub/listing.h"
#include "checkpoint/hub/model_id.h"

// Which of a repository's files the engine needs.
namespace spillway::hub {

struct Selection {
  std::vector<RepoFile> files;
  size_t first_weights = 0;  // the files before this one are the config and the like
  std::string gguf;  // the first part; empty for safetensors, where the folder is what is opened
  // The parts of a GGUF's mtp- companion. They are downloaded with it, but it runs without them.
  std::vector<RepoFile> companion;

  std::vector<RepoFile> with_companion() const;
};

// The index of shards, if select_files() will need to read it; else null.
const RepoFile* needed_index(const ModelId& id, const Listing& listing);

// `index` is a copy of needed_index(), or empty. Throws unless the files make one whole model.
Selection select_files(const ModelId& id, const Listing& listing,
                       const std::filesystem::path& index);

// The first part of each GGUF model.
std::vector<std::string> listed_ggufs(const Listing& listing);
// The one of those that `id` means, or the file that it names. With no tag it means the only
// one, else Q4_K_M, else Q8_0. Throws if there is none, or several.
std::string choose_gguf(const ModelId& id, const Listing& listing);
// The parts of the mtp- companion that goes with one of those, if there is one.
std::vector<RepoFile> choose_companion(const std::string& gguf, const Listing& listing);
// choose_gguf() also takes Q4_K_M for UD-Q4_K_M, and K_M for either. This does not.
bool is_whole_tag(const std::string& tag, const std::string& gguf);
// The shortest end of its name that means this one alone, such as Q4_K_M.
std::string tag_of(const std::string& gguf, const Listing& listing);

}  // namespace spillway::hub
