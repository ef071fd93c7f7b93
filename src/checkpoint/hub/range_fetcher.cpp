#include "checkpoint/hub/range_fetcher.h"

#include <algorithm>
#include <chrono>
#include <span>

#include "base/arithmetic.h"
#include "base/write_all.h"

namespace spillway::hub {

RangeFetcher::RangeFetcher(const HttpClient& http, const std::string& url, std::string_view subject,
                           const RepoCache& cache, const RepoFile& file, uint64_t first)
    : settings_(http.settings()),
      url_(url),
      subject_(subject),
      cache_(cache),
      file_(file),
      received_(cache.received(file)),
      awaited_(first),
      next_(first) {
  const uint64_t ranges = ceil_div(file.size - first, settings_.range_bytes);
  try {
    while (connections_.size() < std::min<uint64_t>(ranges, settings_.connections)) {
      connections_.emplace_back(&RangeFetcher::work, this, http.another(stop_.get_token()));
    }
  } catch (...) {
    stop_.request_stop();  // or joining those that did start would never end
    throw;
  }
}

RangeFetcher::~RangeFetcher() { stop_.request_stop(); }

uint64_t RangeFetcher::end_of(uint64_t first) const {
  return std::min(first + settings_.range_bytes, file_.size);
}

bool RangeFetcher::wait_for(uint64_t first) {
  std::unique_lock lock(mutex_);
  awaited_ = first;
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::milliseconds(100),
                    [&] { return failure_ || whole_.contains(first); });
  if (failure_) std::rethrow_exception(failure_);
  return whole_.erase(first) > 0;
}

void RangeFetcher::work(HttpClient http) {
  try {
    while (const std::optional<uint64_t> first = take_range()) {
      fetch(http, *first);
      const std::scoped_lock lock(mutex_);
      whole_.insert(*first);
      changed_.notify_all();
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    changed_.notify_all();
  }
}

// The others may run some way ahead of a slow connection, but not so far that what waits to be
// joined leaves the page cache.
std::optional<uint64_t> RangeFetcher::take_range() {
  const uint64_t window = 2 * settings_.connections * settings_.range_bytes;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop_.get_token(),
                [&] { return next_ == file_.size || next_ < awaited_ + window; });
  if (next_ == file_.size || stop_.stop_requested()) return std::nullopt;
  return std::exchange(next_, end_of(next_));
}

void RangeFetcher::fetch(HttpClient& http, uint64_t first) {
  const std::filesystem::path path = cache_.partial_range(file_, first);
  const Descriptor out = open_for_writing(path);
  const auto keep = [&](uint64_t offset, std::string_view bytes) {
    if (!write_all_at(out, offset - first, std::as_bytes(std::span(bytes)))) fail_write(path);
    received_ += bytes.size();
  };
  http.get_range(url_, subject_, first + std::filesystem::file_size(path), end_of(first), keep);
}

}  // namespace spillway::hub
