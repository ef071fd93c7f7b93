#include "checkpoint/hub/inventory.h"

#include <algorithm>

#include "checkpoint/gguf_names.h"
#include "checkpoint/hub/cached_model.h"

namespace spillway::hub {
namespace {

namespace fs = std::filesystem;

uint64_t bytes_of(const RepoCache& cache) {
  uint64_t bytes = 0;
  for (const fs::path& blob : cache.blobs()) bytes += size_on_disk(blob).value_or(0);
  for (const fs::path& file : cache.snapshot_files()) {
    if (!fs::is_symlink(file)) bytes += size_on_disk(file).value_or(0);
  }
  return bytes;
}

GgufVariant describe_variant(const RepoCache& cache, const Listing& listing,
                             const std::string& first) {
  GgufVariant variant{.file = first, .complete = true};
  for (const fs::path& part : gguf_parts(first)) {
    const auto listed = listing.files.find(part.native());
    if (listed == listing.files.end()) {
      variant.complete = false;
      continue;
    }
    const RepoFile& file = listed->second;
    if (size_on_disk(cache.snapshot(listing.commit) / part) != file.size) variant.complete = false;
    if (!cache.find(listing.commit, file).empty()) variant.bytes += file.size;
    for (const fs::path& partial : cache.partial_blobs(file)) {
      variant.bytes += size_on_disk(partial).value_or(0);
    }
  }
  return variant;
}

CachedRepo describe_repo(const ModelId& id, const RepoCache& cache) {
  CachedRepo repo{id.repo(), cache.folder(), bytes_of(cache)};
  const Listing listing = cache.known_listing();
  const std::vector<std::string> ggufs = listed_ggufs(listing);
  // One of several GGUFs goes by its tag, even if an id with no tag would select it.
  const std::optional<CachedModel> model = find_cached(id, cache);
  if (model && (model->selection.gguf.empty() || ggufs.size() == 1))
    repo.model = model->path_in(cache);
  for (const std::string& first : ggufs) {
    GgufVariant variant = describe_variant(cache, listing, first);
    if (variant.bytes == 0) continue;
    const std::string tagged = fmt::format("{}:{}", id.repo(), tag_of(first, listing));
    if (ModelId::parse(tagged)) variant.id = tagged;
    repo.variants.push_back(std::move(variant));
  }
  return repo;
}

}  // namespace

bool CachedRepo::complete() const {
  return !model.empty() || std::ranges::any_of(variants, &GgufVariant::complete);
}

std::vector<CachedRepo> list_cache(const fs::path& cache) try {
  std::vector<CachedRepo> repos;
  if (!fs::exists(cache)) return repos;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache)) {
    const std::optional<ModelId> id = RepoCache::id_of(entry.path());
    if (id && entry.is_directory()) repos.push_back(describe_repo(*id, RepoCache(cache, *id)));
  }
  std::ranges::sort(repos, {}, &CachedRepo::id);
  return repos;
} catch (const fs::filesystem_error& error) {
  throw Error("{}: cannot be read ({}); check its permissions, and HF_HOME", cache.string(),
              error.code().message());
}

}  // namespace spillway::hub
