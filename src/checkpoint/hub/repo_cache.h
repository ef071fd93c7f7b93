#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/listing.h"
#include "checkpoint/hub/model_id.h"

namespace spillway::hub {

// One repository's part of the cache, laid out as huggingface_hub does:
//
//   models--owner--name/blobs/HASH               a file's content; HASH.incomplete until checked
//   models--owner--name/blobs/HASH.from-N.incomplete    ours alone: a range that starts at byte N
//   models--owner--name/snapshots/COMMIT/NAME    a link to a blob
//   models--owner--name/trees/COMMIT.json        every file of that commit, cached or not
//   models--owner--name/refs/main                the current commit
//   .locks/models--owner--name/HASH.lock         locked by whoever is writing that blob
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, const ModelId& id);
  // Nothing unless `folder` is named as a model's.
  static std::optional<ModelId> id_of(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& locks() const { return locks_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const RepoFile& file) const;
  std::filesystem::path partial_blob(const RepoFile& file) const;
  std::filesystem::path partial_range(const RepoFile& file, uint64_t first) const;
  std::filesystem::path lock(const RepoFile& file) const;

  // The current commit's files as the hub listed them, if that was recorded.
  std::optional<Listing> recorded_listing() const;
  // The files in the current commit's snapshot. Only links to blobs have a hash.
  Listing snapshot_listing() const;
  // The first of those two that there is.
  Listing known_listing() const;

  // All that lies there, of every commit. Links are listed, and not followed.
  std::vector<std::filesystem::path> blobs() const;
  std::vector<std::filesystem::path> snapshot_files() const;
  std::filesystem::path name_in_snapshot(const std::filesystem::path& snapshot_file) const;
  // partial_blob(), its ranges, and what huggingface_hub has left, as far as they exist.
  std::vector<std::filesystem::path> partial_blobs(const RepoFile& file) const;
  std::vector<std::filesystem::path> partial_ranges(const RepoFile& file) const;
  // The bytes from which a download can continue.
  uint64_t received(const RepoFile& file) const;

  // Where the file lies at its full size, in the snapshot or as a blob. Empty if nowhere.
  std::filesystem::path find(const std::string& commit, const RepoFile& file) const;
  DownloadSize download_size(const std::string& commit, std::span<const RepoFile> files) const;
  void remove(const std::string& commit, const RepoFile& file) const;

  // To be held throughout a download.
  Descriptor keep_from_removal() const;
  // Links each listed file that has a blob into the snapshot, and only then makes it current.
  void publish(const Listing& listing) const;

 private:
  std::string current_commit() const;
  std::filesystem::path tree(const std::string& commit) const;
  std::filesystem::path scratch_file() const;
  void replace(const std::filesystem::path& path, const std::string& content) const;
  void link(const std::filesystem::path& blob, const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Nothing unless `path` leads to a regular file.
std::optional<uint64_t> size_on_disk(const std::filesystem::path& path);

// Makes the file and its folder if need be, and keeps what it holds.
Descriptor open_for_writing(const std::filesystem::path& path);

// Throws errno as a filesystem_error.
[[noreturn]] void fail_write(const std::filesystem::path& path);

}  // namespace spillway::hub
