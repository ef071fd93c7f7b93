#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// What the Hugging Face cache holds, whichever program put it there.
namespace spillway::hub {

// One GGUF model of a repository's current revision.
struct GgufVariant {
  std::string id;    // owner/name:Q4_K_M; empty if no id can hold its name
  std::string file;  // its first part
  uint64_t bytes = 0;
  bool complete = false;
};

struct CachedRepo {
  std::string id;
  std::filesystem::path folder;
  uint64_t bytes = 0;                 // of all its revisions, and of unfinished files
  std::filesystem::path model;        // what `id` opens; empty if it would need the hub
  std::vector<GgufVariant> variants;  // those of which something is there

  // Whether any model in it can be opened without the hub.
  bool complete() const;
};

// Sorted by id. Repositories that are not models, or have no owner, are left out.
std::vector<CachedRepo> list_cache(const std::filesystem::path& cache);

}  // namespace spillway::hub
