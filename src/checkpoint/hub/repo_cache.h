#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "checkpoint/hub/listing.h"

namespace spillway::hub {

// One repository's part of the cache, laid out as huggingface_hub does:
//
//   models--owner--name/blobs/HASH               a file's content; HASH.incomplete until checked
//   models--owner--name/snapshots/COMMIT/NAME    a link to a blob
//   models--owner--name/trees/COMMIT.json        every file of that commit, cached or not
//   models--owner--name/refs/main                the current commit
//   .locks/models--owner--name/HASH.lock         locked by whoever is writing that blob
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, const ModelId& id);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const RepoFile& file) const;
  std::filesystem::path partial_blob(const RepoFile& file) const;
  std::filesystem::path lock(const RepoFile& file) const;

  // The current commit's files as the hub listed them, if that was recorded.
  std::optional<Listing> recorded_listing() const;
  // The files in the current commit's snapshot. Only links to blobs have a hash.
  Listing snapshot_listing() const;

  // Where the file lies at its full size, in the snapshot or as a blob. Empty if nowhere.
  std::filesystem::path find(const std::string& commit, const RepoFile& file) const;
  DownloadSize download_size(const std::string& commit, std::span<const RepoFile> files) const;
  void remove(const std::string& commit, const RepoFile& file) const;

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

}  // namespace spillway::hub
