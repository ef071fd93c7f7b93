#include "checkpoint/hub/http.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "base/byte_size.h"

namespace spillway::hub {
namespace {

constexpr int kPageAttempts = 4;
constexpr int kTransferAttempts = 10;
constexpr std::chrono::seconds kRateLimitWindow{300};
constexpr std::chrono::seconds kLongestRetryAfter{900};
constexpr std::chrono::seconds kNoticeablePause{10};
constexpr uint64_t kMaxPageBytes = 64 * kMiB;

// Of the last response, after redirects.
std::string_view header_of(const CurlHandle& curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl.get(), name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
             ? header->value
             : "";
}

// A partial response has "Content-Range: bytes 100-199/200".
uint64_t body_offset(const CurlHandle& curl) {
  constexpr std::string_view kUnit = "bytes ";
  const std::string_view range = header_of(curl, "Content-Range");
  uint64_t offset = 0;
  if (curl.status() == 206 && range.starts_with(kUnit)) {
    std::from_chars(range.begin() + kUnit.size(), range.end(), offset);
  }
  return offset;
}

// From `Link: <url>; rel="next"`, which may list other links.
std::string next_link(std::string_view links) {
  const size_t relation = links.find("rel=\"next\"");
  const size_t open = links.rfind('<', relation);
  if (relation == std::string_view::npos || open == std::string_view::npos) return {};
  return std::string(links.substr(open + 1, links.find('>', open) - open - 1));
}

// Until the quota is renewed, from `RateLimit: "resolvers";r=0;t=55`.
std::chrono::seconds rate_limit_wait(const CurlHandle& curl) {
  const std::string_view limit = header_of(curl, "RateLimit");
  const size_t at = limit.rfind("t=");
  if (curl.status() != 429 || at == std::string_view::npos) return {};
  uint16_t seconds = 0;
  std::from_chars(limit.begin() + at + 2, limit.end(), seconds);
  return std::min(std::chrono::seconds(seconds + 1), kRateLimitWindow);
}

// libcurl reads both of the header's forms: seconds, and a date.
std::chrono::seconds retry_after(const CurlHandle& curl) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(seconds);
}

// libcurl calls this about once a second, even while nothing arrives.
int abort_if_stopped(void* stop, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                     curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return static_cast<std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

bool was_redirected_from(const CurlHandle& curl, const std::string& endpoint) {
  const char* url = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_EFFECTIVE_URL, &url);
  return !std::string_view(url).starts_with(endpoint + "/");
}

[[noreturn]] void fail_status(long status, std::string_view subject, bool has_token) {
  switch (status) {
    case 401:  // also the answer for a model that does not exist
      throw Error("{}: not on the hub, or private or gated (HTTP 401); check the spelling, or {}",
                  subject,
                  has_token ? "that your token is valid" : "set HF_TOKEN to a token with access");
    case 403:
      throw Error(
          "{}: the hub denies access (HTTP 403); accept the terms on the model's page, and "
          "set HF_TOKEN to a token that may read it",
          subject);
    case 404:
      throw Error("{}: not on the hub (HTTP 404); check the spelling", subject);
    case 429:
      throw Unreachable("{}: the hub limits the rate of requests (HTTP 429); {}", subject,
                        has_token ? "try again later" : "set HF_TOKEN for a higher limit");
    default:
      if (status == 408 || status >= 500) {
        throw Unreachable("{}: the hub is busy or down (HTTP {}); try again later", subject,
                          status);
      }
      throw Error("{}: unexpected answer from the hub (HTTP {}); check HF_ENDPOINT", subject,
                  status);
  }
}

[[noreturn]] void fail_transport(CURLcode code, std::string_view subject, std::string_view host) {
  const bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  throw Unreachable("{}: cannot download from {} ({}); {}", subject, host, curl_easy_strerror(code),
                    untrusted ? "set SSL_CERT_FILE to the certificates that your network needs"
                              : "check the network and try again, which resumes the download");
}

}  // namespace

HttpClient::HttpClient(HubSettings settings)
    : settings_(std::move(settings)), curl_(settings_.stall_timeout, settings_.stall_timeout) {
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, static_cast<long>(512 * kKiB));
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &abort_if_stopped);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (endpoint().starts_with("https:")) curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https");
}

HttpClient HttpClient::another(std::stop_token stop) const {
  HttpClient client(settings_);
  client.stop_ = std::move(stop);
  client.allowed_from_ = allowed_from_;
  return client;
}

void HttpClient::get(const std::string& url, std::string_view subject, uint64_t first,
                     const Sink& sink) {
  request(url, subject, first > 0 ? fmt::format("{}-", first) : "", sink);
}

void HttpClient::get_range(const std::string& url, std::string_view subject, uint64_t first,
                           std::span<std::byte> out) {
  get_range(url, subject, first, first + out.size(), [&](uint64_t offset, std::string_view bytes) {
    std::ranges::copy(std::as_bytes(std::span(bytes)), out.subspan(offset - first).begin());
  });
}

void HttpClient::get_range(const std::string& url, std::string_view subject, uint64_t first,
                           uint64_t end, const Sink& sink) {
  uint64_t next = first;
  const auto keep = [&](uint64_t offset, std::string_view bytes) {
    if (offset != next || bytes.size() > end - next) {
      throw RangesIgnored(
          "{}: {} does not serve parts of files; set HF_ENDPOINT to a hub that does, or `spillway "
          "pull` the model",
          subject, endpoint());
    }
    sink(offset, bytes);
    next += bytes.size();
  };
  const auto attempt = [&] {
    if (next < end) request(url, subject, fmt::format("{}-{}", next, end - 1), keep);
    if (next < end) {
      throw Unreachable("{}: the hub sent only {} of {} bytes; try again", subject, next - first,
                        end - first);
    }
  };
  persist(attempt, next);
}

void HttpClient::request(const std::string& url, std::string_view subject, const std::string& range,
                         const Sink& sink) {
  if (settings_.offline) {
    throw Unreachable("{}: HF_HUB_OFFLINE forbids downloading it; unset that variable", subject);
  }
  pause_until({});
  // libcurl itself drops the token when a redirect changes the host, the port or the scheme.
  const bool authorise = !settings_.token.empty() && url.starts_with(endpoint() + "/");
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, authorise ? settings_.token.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_RANGE, range.empty() ? nullptr : range.c_str());

  std::optional<uint64_t> next;
  const CURLcode code = curl_.perform([&](std::string_view bytes) {
    const uint64_t offset = next ? *next : body_offset(curl_);
    next = offset + bytes.size();
    sink(offset, bytes);
  });
  // The hub has allowed the file by then, and signs a new address for the next try.
  if (curl_.status() == 403 && was_redirected_from(curl_, endpoint())) {
    throw Unreachable("{}: the hub's file server refused it (HTTP 403); try again later", subject);
  }
  if (code == CURLE_HTTP_RETURNED_ERROR) fail_status(curl_.status(), subject, authorise);
  if (code != CURLE_OK) fail_transport(code, subject, endpoint());
}

HttpClient::Page HttpClient::get_page(const std::string& url, std::string_view subject) {
  std::string body;
  const auto attempt = [&] {
    body.clear();
    get(url, subject, 0, [&](uint64_t /*offset*/, std::string_view bytes) {
      if (body.append(bytes).size() > kMaxPageBytes) {
        throw Error("{}: the hub's answer is longer than {}; check HF_ENDPOINT", subject,
                    format_bytes(kMaxPageBytes));
      }
    });
  };
  retry(attempt, kPageAttempts, 0);
  return {std::move(body), next_link(header_of(curl_, "Link"))};
}

void HttpClient::persist(const std::function<void()>& attempt, const uint64_t& received) const {
  retry(attempt, kTransferAttempts, received);
}

void HttpClient::retry(const std::function<void()>& attempt, int attempts,
                       const uint64_t& received) const {
  for (int failures = 0;; ++failures) {
    const uint64_t before = received;
    try {
      attempt();
      return;
    } catch (const Unreachable& error) {
      if (received != before) failures = 0;
      if (settings_.offline || stop_.stop_requested() || failures + 1 == attempts) throw;
      const std::chrono::seconds asked = std::max(retry_after(curl_), rate_limit_wait(curl_));
      if (asked > kLongestRetryAfter) {
        throw Unreachable("{} (it asks for a wait of {} minutes)", error.what(),
                          std::chrono::ceil<std::chrono::minutes>(asked).count());
      }
      const Clock::time_point now = Clock::now();
      Clock::time_point earlier = *allowed_from_;
      while (earlier < now + asked && !allowed_from_->compare_exchange_weak(earlier, now + asked)) {
      }
      const auto pause =
          std::max<std::chrono::milliseconds>(settings_.retry_pause * (1 << failures), asked);
      // Of connections that are told to wait, only the first says so.
      if (pause >= kNoticeablePause && earlier <= now) {
        spdlog::warn("{} (trying again in {} s)", error.what(), pause / std::chrono::seconds(1));
      }
      pause_until(now + pause);
    }
  }
}

void HttpClient::pause_until(Clock::time_point time) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stop_.stop_requested()) {
    time = std::max(time, allowed_from_->load());
    if (Clock::now() >= time) return;
    stopped.wait_until(lock, stop_, time, [] { return false; });
  }
}

}  // namespace spillway::hub
