#include "checkpoint/hub/hub.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>

#include "base/byte_size.h"
#include "checkpoint/hub/api.h"
#include "checkpoint/hub/cached_model.h"
#include "checkpoint/hub/content_hash.h"
#include "checkpoint/hub/download.h"

namespace spillway {
namespace hub {
namespace {

namespace fs = std::filesystem;

// One model, on the hub and in the cache.
class HubModel {
 public:
  HubModel(const ModelId& id, const HubSettings& settings, DownloadProgress progress,
           DownloadCheck check)
      : id_(id),
        settings_(settings),
        progress_(std::move(progress)),
        check_(std::move(check)),
        cache_(settings.cache, id) {}

  // `subject` is what errors call the model.
  fs::path download(std::string_view subject) const {
    HttpClient http(settings_);
    return update(http, fetch_listing(http, id_, subject), false);
  }

  fs::path pull(bool verify) const {
    HttpClient http(settings_);
    Listing listing;
    try {
      listing = fetch_listing(http, id_, id_.repo());
    } catch (const Unreachable&) {
      const std::optional<CachedModel> cached = find_cached(id_, cache_);
      if (!cached || (verify && remove_damaged(cached->commit, cached->selection.with_companion())))
        throw;
      spdlog::warn("{}: the hub is out of reach, so the cached copy may be out of date",
                   id_.repo());
      return cached->path_in(cache_);
    }
    return update(http, listing, verify);
  }

 private:
  fs::path update(HttpClient& http, const Listing& listing, bool verify) const {
    const Descriptor not_removed = cache_.keep_from_removal();
    const auto obtain = [&](std::span<const RepoFile> files) {
      if (verify) remove_damaged(listing.commit, files);
      download_missing(http, listing.commit, files);
    };
    const RepoFile* index = needed_index(id_, listing);
    if (index) obtain({index, 1});
    Selection selection =
        select_files(id_, listing, index ? cache_.find(listing.commit, *index) : fs::path());
    if (id_.quantisation.empty() && !selection.gguf.empty() && listed_ggufs(listing).size() > 1) {
      spdlog::warn("{0}: the id has no tag, so it means {0}:{1}", id_.repo(),
                   tag_of(selection.gguf, listing));
    }
    obtain(selection.with_companion());
    cache_.publish(listing);
    return CachedModel{listing.commit, std::move(selection)}.path_in(cache_);
  }

  // Returns whether there were any.
  bool remove_damaged(const std::string& commit, std::span<const RepoFile> files) const {
    bool any = false;
    for_each_file("Verifying", files, [&](const RepoFile& file, const Progress& progress) {
      const fs::path path = cache_.find(commit, file);
      if (path.empty()) return;
      if (file.hash().empty()) {
        spdlog::warn("{}: cannot be verified without the hub", path.string());
        return;
      }
      ContentHash hash(file);
      hash.add_file(path, progress);
      if (hash.matches()) return;
      spdlog::warn("{}: damaged, so it must be downloaded again", path.string());
      cache_.remove(commit, file);
      any = true;
    });
    return any;
  }

  void download_missing(HttpClient& http, const std::string& commit,
                        std::span<const RepoFile> files) const {
    std::vector<RepoFile> missing;
    std::ranges::copy_if(files, std::back_inserter(missing),
                         [&](const RepoFile& file) { return cache_.find(commit, file).empty(); });
    check_download(cache_.download_size(commit, missing));
    for_each_file("Downloading", missing, [&](const RepoFile& file, const Progress& progress) {
      const std::string url = file_url(http, id_, commit, file.name);
      download_blob(http, url, id_.repo() + "/" + file.name, cache_, file, progress);
    });
  }

  void check_download(const DownloadSize& size) const {
    fs::create_directories(cache_.folder());
    if (size.missing > size.free) {
      throw Error("{}: {} needs {} more, and {} is free; make room, or set HF_HOME to another disk",
                  settings_.cache.string(), id_.repo(), format_bytes(size.missing),
                  format_bytes(size.free));
    }
    if (check_ && size.missing >= kLargeDownload) check_();
  }

  // Turns the progress of each file into that of them all.
  void for_each_file(std::string_view stage, std::span<const RepoFile> files,
                     const std::function<void(const RepoFile&, const Progress&)>& work) const {
    const uint64_t total = bytes_of(files);
    uint64_t earlier = 0;
    for (const RepoFile& file : files) {
      const Progress report = [&](uint64_t done, uint64_t /*of*/) {
        if (progress_) progress_(stage, earlier + std::min(done, file.size), total);
      };
      report(0, file.size);
      work(file, report);
      report(file.size, file.size);
      earlier += file.size;
    }
  }

  const ModelId& id_;
  const HubSettings& settings_;
  DownloadProgress progress_;
  DownloadCheck check_;
  RepoCache cache_;
};

[[noreturn]] void fail_likely_path(std::string_view model) {
  throw Error(
      "{0}: No such file or directory; check the path, or if it is a hub id, run "
      "`spillway pull {0}` first",
      model);
}

[[noreturn]] void fail_cache(const fs::filesystem_error& error) {
  throw Error(
      "{}: cannot update the cache ({}); check the disk's free space and permissions, or "
      "set HF_HOME to another folder",
      error.path1().string(), error.code().message());
}

}  // namespace
}  // namespace hub

std::optional<std::filesystem::path> find_model(std::string_view model,
                                                const HubSettings& settings) try {
  std::error_code cause;
  if (exists(std::filesystem::status(model, cause))) return model;
  const std::optional<hub::ModelId> id = hub::ModelId::parse(model);
  if (!id) {
    throw Error("{}: {}; check the path, or give a hub id like owner/name", model, cause.message());
  }

  const hub::RepoCache cache(settings.cache, *id);
  if (const auto cached = hub::find_cached(*id, cache)) return cached->path_in(cache);
  if (id->name.ends_with(".gguf")) hub::fail_likely_path(model);
  return std::nullopt;
} catch (const std::filesystem::filesystem_error& error) {
  hub::fail_cache(error);
}

std::filesystem::path resolve_model(std::string_view model, const HubSettings& settings,
                                    const DownloadProgress& progress,
                                    const DownloadCheck& check) try {
  if (std::optional<std::filesystem::path> found = find_model(model, settings))
    return std::move(*found);
  const hub::ModelId id = hub::ModelId::expect(model);
  // A mistyped path must not start a download.
  if (std::error_code ignored; std::filesystem::is_directory(id.owner, ignored)) {
    hub::fail_likely_path(model);
  }
  return hub::HubModel(id, settings, progress, check).download(hub::uncached_subject(model));
} catch (const std::filesystem::filesystem_error& error) {
  hub::fail_cache(error);
}

std::filesystem::path pull(std::string_view id, const HubSettings& settings, bool verify,
                           const DownloadProgress& progress, const DownloadCheck& check) try {
  return hub::HubModel(hub::ModelId::expect(id), settings, progress, check).pull(verify);
} catch (const std::filesystem::filesystem_error& error) {
  hub::fail_cache(error);
}

}  // namespace spillway
