#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub/curl_handle.h"
#include "checkpoint/hub/hub.h"

namespace spillway::hub {

// The hub did not answer, or not to the end. Unlike a refusal, this is worth another try.
class Unreachable : public Error {
 public:
  using Error::Error;
};

// One connection to the hub, and to wherever it redirects. Only the hub is sent the token.
// In errors, `subject` names what was asked for.
class HttpClient {
 public:
  // Given each piece of a body with its offset in the file.
  using Sink = std::function<void(uint64_t offset, std::string_view bytes)>;

  struct Page {
    std::string body;
    std::string next_url;  // empty on the last page
  };

  explicit HttpClient(HubSettings settings);

  // A further connection, for another thread. When the hub tells one of them to wait, they all do.
  // Once `stop` is requested, whatever it is doing soon throws Unreachable.
  HttpClient another(std::stop_token stop = {}) const;

  const HubSettings& settings() const { return settings_; }
  const std::string& endpoint() const { return settings_.endpoint; }

  // Asks once for the bytes from `first` on. A server may send the earlier ones too.
  void get(const std::string& url, std::string_view subject, uint64_t first, const Sink& sink);

  // Delivers exactly the bytes from `first` to `end`, with as many requests as that takes. Throws
  // RangesIgnored if the server sends others.
  void get_range(const std::string& url, std::string_view subject, uint64_t first, uint64_t end,
                 const Sink& sink);
  // The same, to fill `out`.
  void get_range(const std::string& url, std::string_view subject, uint64_t first,
                 std::span<std::byte> out);

  Page get_page(const std::string& url, std::string_view subject);

  // Repeats `attempt` while it throws Unreachable, until minutes have passed with no change in
  // `received`: a transfer of hours should outlast an outage.
  void persist(const std::function<void()>& attempt, const uint64_t& received) const;

 private:
  using Clock = std::chrono::steady_clock;

  // `range` is as in the Range header, without its unit, or empty.
  void request(const std::string& url, std::string_view subject, const std::string& range,
               const Sink& sink);
  void retry(const std::function<void()>& attempt, int attempts, const uint64_t& received) const;
  // Returns no sooner than the hub allows the next request, unless it is stopped.
  void pause_until(Clock::time_point time) const;

  HubSettings settings_;
  CurlHandle curl_;
  std::stop_token stop_;
  std::shared_ptr<std::atomic<Clock::time_point>> allowed_from_ =
      std::make_shared<std::atomic<Clock::time_point>>();
};

}  // namespace spillway::hub
