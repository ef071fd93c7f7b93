#include "checkpoint/hub/remote_model.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <future>
#include <mutex>
#include <vector>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/function_ref.h"
#include "checkpoint/gguf.h"
#include "checkpoint/hub/api.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/selection.h"

namespace spillway {
namespace hub {
namespace {

namespace fs = std::filesystem;

// Headers are small, so their time goes in round trips.
constexpr size_t kFilesAtOnce = 8;
constexpr uint64_t kFirstRequestBytes = 64 * kKiB;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "spillway-headers-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail_write(name);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

// Gives each thread a client of its own, and keeps their connections open between uses.
class ClientPool {
 public:
  explicit ClientPool(HubSettings settings) : origin_(std::move(settings)) {}

  void use(FunctionRef<void(HttpClient&)> work) {
    HttpClient http = take();
    work(http);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(http));
  }

 private:
  HttpClient take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return origin_.another();
    HttpClient http = std::move(idle_.back());
    idle_.pop_back();
    return http;
  }

  HttpClient origin_;
  std::mutex mutex_;
  std::vector<HttpClient> idle_;
};

// Takes the indexes below `count` several at a time, and starts no more once one has thrown.
void for_each_at_once(size_t count, FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(count, kFilesAtOnce));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, take_turns);
  for (std::future<void>& worker : workers) worker.get();
}

class Skeleton final : public RemoteModel {
 public:
  Skeleton(ModelId id, const HubSettings& settings, const DownloadProgress& progress)
      : id_(std::move(id)), clients_(settings), folder_(temporary_.path() / id_.repo()) {
    try {
      const Selection selection = select();
      size_ =
          RepoCache(settings.cache, id_).download_size(listing_.commit, selection.with_companion());
      fetch(selection, progress);
      const auto licence = listing_.files.find("LICENSE");  // it belongs with any copy
      if (licence != listing_.files.end()) fetch_whole(licence->second);
      checkpoint_ =
          std::make_unique<Checkpoint>(selection.gguf.empty() ? folder_ : folder_ / selection.gguf);
      for (const auto& file : checkpoint_->files()) fs::remove(file->path());
    } catch (const RangesIgnored&) {
      throw;
    } catch (const Error& error) {
      throw with_hub_names(error);
    }
  }

  const Checkpoint& skeleton() const override { return *checkpoint_; }
  const std::string& hash_of(const File& file) const override {
    return listing_.files.at(name_of(file)).hash();
  }
  DownloadSize download_size() const override { return size_; }

  void read(const File& file, uint64_t offset, std::span<std::byte> out) const override {
    require(out.size() <= minus(file.size(), offset), "a range lies within its file");
    const std::string name = name_of(file);
    clients_.use([&](HttpClient& http) {
      http.get_range(file_url(http, id_, commit(), name), subject(name), offset, out);
    });
  }

  Error with_hub_names(const Error& error) const override {
    const std::string prefix = temporary_.path() / "";
    std::string message = error.what();
    for (size_t at = 0; (at = message.find(prefix, at)) != std::string::npos;) {
      message.erase(at, prefix.size());
    }
    return Error("{}", message);
  }

 private:
  const std::string& commit() const { return listing_.commit; }
  std::string name_of(const File& file) const { return file.path().lexically_relative(folder_); }
  std::string subject(std::string_view name) const {
    return fmt::format("{}/{}", id_.repo(), name);
  }

  Selection select() {
    clients_.use([&](HttpClient& http) {
      listing_ = fetch_listing(http, id_, uncached_subject(id_.repo()));
    });
    const RepoFile* index = needed_index(id_, listing_);
    if (index) fetch_whole(*index);
    return select_files(id_, listing_, index ? folder_ / index->name : fs::path());
  }

  void fetch(const Selection& selection, const DownloadProgress& progress) const {
    std::mutex reporting;
    const uint64_t total = bytes_of(selection.files);
    uint64_t done = 0;
    for_each_at_once(selection.files.size(), [&](size_t i) {
      const RepoFile& file = selection.files[i];
      if (i < selection.first_weights) {
        fetch_whole(file);
      } else {
        fetch_header(file, !selection.gguf.empty());
      }
      const std::scoped_lock lock(reporting);
      if (progress) progress("Reading headers", done += file.size, total);
    });
  }

  // By way of a cache of its own, which checks the hash.
  void fetch_whole(const RepoFile& file) const {
    const fs::path path = folder_ / file.name;
    if (fs::exists(path)) return;
    if (file.size > kMaxWholeFileBytes) {
      throw Error("{}: larger than the limit of {}; use another release of the model",
                  subject(file.name), format_bytes(kMaxWholeFileBytes));
    }
    const RepoCache cache(temporary_.path() / ".cache", id_);
    clients_.use([&](HttpClient& http) {
      download_blob(http, file_url(http, id_, commit(), file.name), subject(file.name), cache, file,
                    [](uint64_t /*done*/, uint64_t /*total*/) {});
    });
    fs::create_directories(path.parent_path());
    fs::copy_file(cache.blob(file), path);
  }

  void fetch_header(const RepoFile& source, bool is_gguf) const {
    const fs::path path = folder_ / source.name;
    fs::create_directories(path.parent_path());
    std::ofstream out(path, std::ios::binary);
    if (!out) fail_write(path);
    fs::resize_file(path, source.size);
    const File file(path);

    uint64_t fetched = 0;
    // It takes at least twice what it had, so that a header of unknown length is a few requests.
    const auto fetch_up_to = [&](uint64_t end) {
      if (std::min(end, file.size()) <= fetched) return;
      end = std::min(std::max({end, 2 * fetched, kFirstRequestBytes}), file.size());
      std::string piece(end - fetched, '\0');
      read(file, fetched, std::as_writable_bytes(std::span(piece)));
      if (!(out << piece << std::flush)) fail_write(path);
      fetched = end;
    };
    if (is_gguf) {
      walk_gguf_header(file, fetch_up_to);
      return;
    }
    // What is amiss with the length is for the checkpoint to report.
    uint64_t length = 0;
    if (file.size() < sizeof length) return;
    fetch_up_to(sizeof length);
    file.read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length <= kMaxWholeFileBytes) fetch_up_to(sizeof length + length);
  }

  ModelId id_;
  mutable ClientPool clients_;
  TemporaryFolder temporary_;
  fs::path folder_;
  Listing listing_;
  DownloadSize size_;
  std::unique_ptr<Checkpoint> checkpoint_;
};

}  // namespace
}  // namespace hub

std::unique_ptr<RemoteModel> open_remote(std::string_view id, const HubSettings& settings,
                                         const DownloadProgress& progress) try {
  return std::make_unique<hub::Skeleton>(hub::ModelId::expect(id), settings, progress);
} catch (const std::filesystem::filesystem_error& error) {
  throw Error("{}: cannot keep its headers in a temporary folder ({}); set TMPDIR to another", id,
              error.code().message());
}

}  // namespace spillway
