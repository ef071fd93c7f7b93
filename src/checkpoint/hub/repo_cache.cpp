#include "checkpoint/hub/repo_cache.h"

#include <fcntl.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/arithmetic.h"
#include "base/file_lock.h"
#include "checkpoint/hub/ascii.h"

namespace spillway::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kTreeVersion = 1;
constexpr std::string_view kFolderPrefix = "models--";
constexpr std::string_view kRangeMark = ".from-";

std::string format_tree(const Listing& listing) {
  nlohmann::json files = nlohmann::json::object();
  for (const auto& [name, file] : listing.files) {
    nlohmann::json& entry = files[name];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_sha1;
    if (file.sha256.empty()) continue;
    entry["lfs_sha256"] = file.sha256;
    entry["lfs_size"] = file.size;
  }
  return nlohmann::json{{"format_version", kTreeVersion}, {"files", std::move(files)}}.dump();
}

// Nothing for a file that is absent, damaged or of a later version: the hub has the original.
std::optional<Listing> read_tree(const fs::path& path, const std::string& commit) {
  try {
    const nlohmann::json tree = nlohmann::json::parse(std::ifstream(path));
    if (tree.at("format_version") != kTreeVersion) return std::nullopt;
    Listing listing{commit};
    for (const auto& [name, entry] : tree.at("files").items()) {
      const RepoFile file{name, entry.at("size"), entry.at("blob_id"),
                          entry.value("lfs_sha256", "")};
      if (!file.is_safe()) return std::nullopt;
      listing.files.emplace(name, file);
    }
    return listing;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

// On the disk where `folder` is, or would be made.
uint64_t free_space(const fs::path& folder) {
  std::error_code error;
  for (fs::path path = fs::absolute(folder); path.has_relative_path(); path = path.parent_path()) {
    if (const fs::space_info space = fs::space(path, error); !error) return space.available;
  }
  return fs::space("/").available;
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (!fs::is_directory(entry.symlink_status())) files.push_back(entry.path());
  }
  return files;
}

}  // namespace

RepoCache::RepoCache(const fs::path& cache, const ModelId& id)
    : folder_(cache / fmt::format("{}{}--{}", kFolderPrefix, id.owner, id.name)),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<ModelId> RepoCache::id_of(const fs::path& folder) {
  std::string name = folder.filename();
  const size_t dashes = name.find("--", kFolderPrefix.size());
  if (!name.starts_with(kFolderPrefix) || dashes == std::string::npos) return std::nullopt;
  std::optional<ModelId> id =
      ModelId::parse(name.replace(dashes, 2, "/").substr(kFolderPrefix.size()));
  return id && id->quantisation.empty() ? id : std::nullopt;
}

fs::path RepoCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}
fs::path RepoCache::blob(const RepoFile& file) const { return folder_ / "blobs" / file.hash(); }
fs::path RepoCache::partial_blob(const RepoFile& file) const { return blob(file) += ".incomplete"; }
fs::path RepoCache::partial_range(const RepoFile& file, uint64_t first) const {
  return blob(file) += fmt::format("{}{}.incomplete", kRangeMark, first);
}
fs::path RepoCache::lock(const RepoFile& file) const { return locks_ / (file.hash() + ".lock"); }
fs::path RepoCache::tree(const std::string& commit) const {
  return folder_ / "trees" / (commit + ".json");
}

std::string RepoCache::current_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  return is_hex(commit, kSha1Digits) ? commit : "";
}

std::optional<Listing> RepoCache::recorded_listing() const {
  const std::string commit = current_commit();
  return read_tree(tree(commit), commit);
}

Listing RepoCache::snapshot_listing() const {
  Listing listing{current_commit()};
  if (listing.commit.empty()) return listing;
  const fs::path top = snapshot(listing.commit);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top, ignored)) {
    const std::optional<uint64_t> size = size_on_disk(entry);
    if (!size) continue;
    RepoFile file{entry.path().lexically_relative(top), *size};
    const std::string target = fs::read_symlink(entry, ignored).filename();
    if (is_hex(target, kSha1Digits)) file.git_sha1 = target;
    if (is_hex(target, kSha256Digits)) file.sha256 = target;
    listing.files.emplace(file.name, file);
  }
  return listing;
}

Listing RepoCache::known_listing() const {
  std::optional<Listing> recorded = recorded_listing();
  return recorded ? std::move(*recorded) : snapshot_listing();
}

std::vector<fs::path> RepoCache::blobs() const { return files_under(folder_ / "blobs"); }

std::vector<fs::path> RepoCache::snapshot_files() const {
  return files_under(folder_ / "snapshots");
}

fs::path RepoCache::name_in_snapshot(const fs::path& snapshot_file) const {
  const fs::path commit = *snapshot_file.lexically_relative(folder_ / "snapshots").begin();
  return snapshot_file.lexically_relative(snapshot(commit));
}

std::vector<fs::path> RepoCache::partial_blobs(const RepoFile& file) const {
  std::vector<fs::path> partials = blobs();
  std::erase_if(partials, [&](const fs::path& path) {
    return path.extension() != ".incomplete" ||
           !path.filename().native().starts_with(file.hash() + '.');
  });
  return partials;
}

std::vector<fs::path> RepoCache::partial_ranges(const RepoFile& file) const {
  std::vector<fs::path> ranges = partial_blobs(file);
  std::erase_if(ranges, [](const fs::path& path) {
    return path.filename().native().find(kRangeMark) == std::string::npos;
  });
  return ranges;
}

uint64_t RepoCache::received(const RepoFile& file) const {
  uint64_t bytes = size_on_disk(partial_blob(file)).value_or(0);
  for (const fs::path& range : partial_ranges(file)) bytes += size_on_disk(range).value_or(0);
  return bytes;
}

fs::path RepoCache::find(const std::string& commit, const RepoFile& file) const {
  for (const fs::path& path : {snapshot(commit) / file.name, blob(file)}) {
    if (size_on_disk(path) == file.size) return path;
  }
  return {};
}

DownloadSize RepoCache::download_size(const std::string& commit,
                                      std::span<const RepoFile> files) const {
  DownloadSize size{.free = free_space(folder_)};
  for (const RepoFile& file : files) {
    size.total += file.size;
    if (!find(commit, file).empty()) continue;
    size.missing += minus(file.size, received(file));
  }
  return size;
}

void RepoCache::remove(const std::string& commit, const RepoFile& file) const {
  fs::remove(snapshot(commit) / file.name);
  fs::remove(blob(file));
}

Descriptor RepoCache::keep_from_removal() const {
  std::error_code read_only;  // a complete model needs no writing
  fs::create_directories(locks_, read_only);
  return lock_shared(locks_);
}

void RepoCache::publish(const Listing& listing) const {
  // First, because it is by this list that a snapshot shows itself to be incomplete.
  if (!read_tree(tree(listing.commit), listing.commit)) {
    replace(tree(listing.commit), format_tree(listing));
  }
  // Not only the files just asked for: another quantisation stays usable in a new revision.
  for (const auto& [name, file] : listing.files) {
    if (find(listing.commit, file) == blob(file)) link(blob(file), snapshot(listing.commit) / name);
  }
  if (current_commit() != listing.commit) replace(folder_ / "refs/main", listing.commit);
}

fs::path RepoCache::scratch_file() const {
  return folder_ / fmt::format("{:08x}.tmp", std::random_device()());
}

void RepoCache::replace(const fs::path& path, const std::string& content) const {
  fs::create_directories(path.parent_path());
  const fs::path scratch = scratch_file();
  if (!(std::ofstream(scratch) << content << std::flush)) fail_write(path);
  fs::rename(scratch, path);
}

void RepoCache::link(const fs::path& blob, const fs::path& path) const {
  fs::create_directories(path.parent_path());
  const fs::path scratch = scratch_file();
  std::error_code error;
  fs::create_symlink(blob.lexically_relative(path.parent_path()), scratch, error);
  // An exFAT drive has no links. There the blob itself moves, as with the hub's own client.
  fs::rename(error ? blob : scratch, path);
}

std::optional<uint64_t> size_on_disk(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

Descriptor open_for_writing(const fs::path& path) {
  fs::create_directories(path.parent_path());
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file) fail_write(path);
  return file;
}

void fail_write(const fs::path& path) {
  throw fs::filesystem_error("write", path, {errno, std::generic_category()});
}

}  // namespace spillway::hub
