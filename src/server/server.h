#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/byte_size.h"
#include "chat/assistant.h"

namespace spillway::server {

inline constexpr uint16_t kDefaultPort = 8642;
// The most that requests take of the RAM budget, besides their sequences' state.
inline constexpr uint64_t kRequestMemory = 192 * kMiB;

struct Options {
  std::string host = "127.0.0.1";
  uint16_t port = kDefaultPort;  // 0 takes any free one
  std::string api_key;
  std::string model_name;
  size_t queue = 64;          // requests that may be running or waiting
  bool keep_private = false;  // no user's text reaches a log or a status page
  // The longest that a stream stays silent.
  std::chrono::milliseconds keep_alive = std::chrono::seconds(5);
};

// The APIs. It listens from construction on, and reports that it is loading until serve().
class Server {
 public:
  explicit Server(Options options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Cancels the requests that are under way.
  ~Server();

  // Such as "http://127.0.0.1:8642".
  std::string url() const;

  void report_loading(uint64_t done, uint64_t total);
  // `assistant` must outlive the server.
  void serve(const Assistant& assistant);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spillway::server
