#include "checkpoint/hub/removal.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <vector>

#include "base/file_lock.h"
#include "base/folder.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/hub/repo_cache.h"
#include "checkpoint/hub/selection.h"
#include "checkpoint/hub/shared_blobs.h"

namespace spillway::hub {
namespace {

namespace fs = std::filesystem;

// What a link names, even if that is a link too.
fs::path first_hop(const fs::path& link) {
  const fs::path target = link.parent_path() / fs::read_symlink(link);
  return fs::weakly_canonical(target.parent_path()) / target.filename();
}

void refuse_links(const RepoCache& repo) {
  for (const fs::path& folder :
       {repo.folder(), repo.folder() / "blobs", repo.folder() / "snapshots"}) {
    if (!fs::is_symlink(folder)) continue;
    throw Error("{}: a link to {}, which is not the cache's to remove; delete it yourself",
                folder.string(), fs::read_symlink(folder).string());
  }
}

// Spillway locks the folder throughout a download, and huggingface_hub only a file at a time.
Descriptor keep_downloads_out(const RepoCache& repo, const ModelId& id) {
  std::optional<Descriptor> lock = try_lock_alone(repo.locks());
  const auto is_free = [](const fs::path& file) { return try_lock_alone(file).has_value(); };
  if (!lock || !std::ranges::all_of(entries_of(repo.locks()), is_free)) {
    throw Error("{}: is being downloaded; stop that, or let it finish", id.repo());
  }
  return std::move(*lock);
}

void refuse_if_open(const std::vector<fs::path>& files, const ModelId& id) {
  std::set<fs::path> contents;
  std::error_code gone;
  for (const fs::path& file : files) contents.insert(fs::canonical(file, gone));
  contents.erase(fs::path());
  for (const fs::path& process : entries_of("/proc")) {
    for (const fs::path& descriptor : entries_of(process / "fd")) {
      if (!contents.contains(fs::read_symlink(descriptor, gone))) continue;
      std::string name;
      std::getline(std::ifstream(process / "comm"), name);
      throw Error("{}: in use by process {} ({}); stop that first", id.text(),
                  process.filename().string(), name);
    }
  }
}

std::vector<fs::path> all_files(const RepoCache& repo) {
  std::vector<fs::path> files = repo.snapshot_files();
  std::ranges::copy(repo.blobs(), std::back_inserter(files));
  return files;
}

// The parts of its companion, unless another model in the cache has the same one.
std::vector<RepoFile> unshared_companion(const RepoCache& repo, const Listing& listing,
                                         const std::string& gguf) {
  std::vector<RepoFile> companion = choose_companion(gguf, listing);
  if (companion.empty()) return {};
  const auto is_cached = [&](const fs::path& part) {
    const auto listed = listing.files.find(part.native());
    return listed != listing.files.end() && !repo.find(listing.commit, listed->second).empty();
  };
  for (const std::string& other : listed_ggufs(listing)) {
    if (other == gguf || std::ranges::none_of(gguf_parts(other), is_cached)) continue;
    const std::vector<RepoFile> theirs = choose_companion(other, listing);
    if (!theirs.empty() && theirs.front().name == companion.front().name) return {};
  }
  return companion;
}

// Links come before their blobs. A blob that another file links to is left out.
std::vector<fs::path> variant_files(const RepoCache& repo, const ModelId& id) {
  const Listing listing = repo.known_listing();
  if (listed_ggufs(listing).empty() && !listing.files.contains(id.quantisation)) return {};
  const std::string gguf = choose_gguf(id, listing);
  if (!is_whole_tag(id.quantisation, gguf)) {
    throw Error("{}: no model has exactly that tag; for {}, write {}:{}", id.text(), gguf,
                id.repo(), tag_of(gguf, listing));
  }
  std::vector<fs::path> parts = gguf_parts(gguf);
  for (const RepoFile& part : unshared_companion(repo, listing, gguf))
    parts.emplace_back(part.name);
  std::set<fs::path> wanted;
  for (const fs::path& part : parts) {
    const auto listed = listing.files.find(part.native());
    if (listed == listing.files.end()) continue;
    wanted.insert(repo.blob(listed->second));
    for (const fs::path& partial : repo.partial_blobs(listed->second)) wanted.insert(partial);
  }

  std::vector<fs::path> files;
  std::set<fs::path> needed;
  for (const fs::path& file : repo.snapshot_files()) {
    const bool is_part = std::ranges::count(parts, repo.name_in_snapshot(file)) > 0;
    if (is_part) files.push_back(file);
    if (fs::is_symlink(file)) (is_part ? wanted : needed).insert(first_hop(file));
  }
  std::ranges::copy_if(repo.blobs(), std::back_inserter(files), [&](const fs::path& blob) {
    return wanted.contains(blob) && !needed.contains(blob);
  });
  return files;
}

// Returns the bytes freed.
uint64_t remove_file(const fs::path& cache, const fs::path& file) {
  if (fs::is_symlink(file)) {
    const fs::path target = first_hop(file);
    fs::remove(file);
    return sweep_shared_blob(cache, target);
  }
  const uint64_t bytes = fs::hard_link_count(file) == 1 ? size_on_disk(file).value_or(0) : 0;
  fs::remove(file);
  return bytes;
}

}  // namespace

uint64_t remove_from_cache(const fs::path& cache, const ModelId& id) try {
  const fs::path root = fs::weakly_canonical(fs::absolute(cache));
  const RepoCache repo(root, id);
  refuse_links(repo);
  const Descriptor lock = keep_downloads_out(repo, id);
  const bool whole = id.quantisation.empty();
  const std::vector<fs::path> files = whole ? all_files(repo) : variant_files(repo, id);
  if (whole ? !fs::is_directory(repo.folder()) : files.empty()) {
    throw Error("{}: not in {}; `spillway models` lists what is", id.text(), cache.string());
  }
  refuse_if_open(files, id);

  uint64_t freed = 0;
  for (const fs::path& file : files) freed += remove_file(root, file);
  if (all_files(repo).empty()) fs::remove_all(repo.folder());
  return freed;
} catch (const fs::filesystem_error& error) {
  throw Error("{}: cannot be removed ({}); check the permissions in {}", id.text(),
              error.code().message(), cache.string());
}

}  // namespace spillway::hub
