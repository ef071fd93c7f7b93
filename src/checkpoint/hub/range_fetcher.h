#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/repo_cache.h"

namespace spillway::hub {

// Downloads a file's ranges over several connections. Each goes to a file of its own in the cache,
// so a later run continues every range from its last byte.
class RangeFetcher {
 public:
  // Starts with the range at `first`. The arguments must outlive the fetcher.
  RangeFetcher(const HttpClient& http, const std::string& url, std::string_view subject,
               const RepoCache& cache, const RepoFile& file, uint64_t first);
  RangeFetcher(const RangeFetcher&) = delete;
  RangeFetcher& operator=(const RangeFetcher&) = delete;
  ~RangeFetcher();

  // Waits a moment for the range at `first`, and returns whether its file is whole. The caller
  // takes the ranges in order, and asking for one says that those before it are used up. Throws
  // what any connection has thrown.
  bool wait_for(uint64_t first);
  uint64_t end_of(uint64_t first) const;
  // Of the whole file, with what earlier runs left.
  uint64_t received() const { return received_; }

 private:
  void work(HttpClient http);
  std::optional<uint64_t> take_range();
  void fetch(HttpClient& http, uint64_t first);

  const HubSettings& settings_;
  const std::string& url_;
  std::string_view subject_;
  const RepoCache& cache_;
  const RepoFile& file_;
  std::atomic<uint64_t> received_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t awaited_;
  uint64_t next_;
  std::set<uint64_t> whole_;
  std::exception_ptr failure_;

  std::stop_source stop_;
  std::vector<std::jthread> connections_;
};

}  // namespace spillway::hub
