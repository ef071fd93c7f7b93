#include "checkpoint/hub/download.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/file.h"
#include "base/file_lock.h"
#include "base/write_all.h"
#include "checkpoint/hub/content_hash.h"
#include "checkpoint/hub/range_fetcher.h"

namespace spillway::hub {
namespace {

namespace fs = std::filesystem;

// The lock lasts as long as the descriptor, so a killed process leaves none behind. On a file
// system that has no locks, the download goes ahead without.
Descriptor wait_for_lock(const fs::path& path, const std::function<void()>& while_waiting) {
  Descriptor file = open_for_writing(path);
  while (!try_lock_alone(file.get())) {
    while_waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return file;
}

// The start of a blob, hashed as it grows.
class PartialBlob {
 public:
  PartialBlob(fs::path path, const RepoFile& file, const Progress& progress)
      : path_(std::move(path)),
        descriptor_(open_for_writing(path_)),
        size_(fs::file_size(path_)),
        hash_(file) {
    hash_.add_file(path_, progress);
  }

  const uint64_t& size() const { return size_; }

  void append(std::string_view bytes) {
    if (!write_all_at(descriptor_, size_, std::as_bytes(std::span(bytes)))) fail_write(path_);
    hash_.add(bytes);
    size_ += bytes.size();
  }

  // Takes bytes from the start of `path` until it has `end`.
  void append_file(const fs::path& path, uint64_t end) {
    const File source(path);
    std::string piece;
    for (uint64_t done = 0; size_ < end; done += piece.size()) {
      piece.resize(std::min(kMiB, end - size_));
      source.read(done, std::as_writable_bytes(std::span(piece)));
      append(piece);
    }
  }

  // Renames it to `blob` if its hash is right, and deletes it if not.
  bool finish(const fs::path& blob) {
    if (!hash_.matches()) {
      fs::remove(path_);
      return false;
    }
    // Or a power cut could leave the name on bytes that never reached the disk.
    if (fdatasync(descriptor_.get()) != 0) fail_write(path_);
    fs::rename(path_, blob);
    return true;
  }

 private:
  fs::path path_;
  Descriptor descriptor_;
  uint64_t size_;
  ContentHash hash_;
};

// In one request, unless the connection fails.
void fetch_rest(HttpClient& http, const std::string& url, std::string_view subject, uint64_t size,
                PartialBlob& partial, const Progress& progress) {
  const auto keep_new_bytes = [&](uint64_t offset, std::string_view bytes) {
    if (offset > partial.size() || offset + bytes.size() > size) {
      throw Error("{}: the hub sent bytes that were not asked for; check HF_ENDPOINT", subject);
    }
    // A server that ignores the range starts again from the top.
    partial.append(bytes.substr(std::min(partial.size() - offset, bytes.size())));
    progress(partial.size(), size);
  };
  const auto attempt = [&] {
    if (partial.size() < size) http.get(url, subject, partial.size(), keep_new_bytes);
    if (partial.size() < size) {
      throw Unreachable(
          "{}: the hub sent only {} of {} bytes; try again, which resumes the download", subject,
          partial.size(), size);
    }
  };
  http.persist(attempt, partial.size());
}

// The ranges join the blob in order, so that it is hashed as it grows and never has a hole. Does
// nothing more once the server turns out to send only whole files.
void fetch_in_ranges(const HttpClient& http, const std::string& url, std::string_view subject,
                     const RepoCache& cache, const RepoFile& file, PartialBlob& partial,
                     const Progress& progress) try {
  RangeFetcher ranges(http, url, subject, cache, file, partial.size());
  while (partial.size() < file.size) {
    const uint64_t first = partial.size();
    if (ranges.wait_for(first)) {
      partial.append_file(cache.partial_range(file, first), ranges.end_of(first));
      fs::remove(cache.partial_range(file, first));
    }
    progress(ranges.received(), file.size);
  }
} catch (const RangesIgnored&) {
  return;
}

}  // namespace

void download_blob(HttpClient& http, const std::string& url, std::string_view subject,
                   const RepoCache& cache, const RepoFile& file, const Progress& progress) {
  const fs::path blob = cache.blob(file);
  const fs::path partial_path = cache.partial_blob(file);
  const Descriptor lock =
      wait_for_lock(cache.lock(file), [&] { progress(cache.received(file), file.size); });
  const uint64_t range_bytes = http.settings().range_bytes;

  while (size_on_disk(blob) != file.size) {
    const uint64_t begun = size_on_disk(partial_path).value_or(0);
    const bool in_ranges = file.size > range_bytes && begun < file.size;
    // A range that was only partly joined is still in its own file.
    if (in_ranges && begun > 0) fs::resize_file(partial_path, round_down(begun, range_bytes));
    // What an earlier run left may be the part that is damaged.
    const bool deserves_a_fresh_start = cache.received(file) > 0;
    PartialBlob partial(partial_path, file, progress);
    if (in_ranges) fetch_in_ranges(http, url, subject, cache, file, partial, progress);
    fetch_rest(http, url, subject, file.size, partial, progress);
    for (const fs::path& unused : cache.partial_ranges(file)) fs::remove(unused);
    if (!partial.finish(blob) && !deserves_a_fresh_start) {
      throw Error(
          "{}: what arrived does not have the hash that the hub lists; try again, and check "
          "any proxy or mirror",
          subject);
    }
  }
}

}  // namespace spillway::hub
