#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/byte_size.h"
#include "chat/chat_service.h"

namespace spillway::server {

inline constexpr uint16_t kDefaultPort = 8642;
// The most that requests take of the RAM budget, besides their sequences' state.
inline constexpr uint64_t kRequestMemory = 192 * kMiB;

// What the log and /status may say.
enum class Logging : uint8_t {
  kPrivate,  // only counts and times, and the console stores nothing
  kNoText,   // also the errors that cannot quote a request
  kPrompts,  // also every error, and the text at which a prompt left the prefix cache
};

struct Options {
  std::string host = "127.0.0.1";
  uint16_t port = kDefaultPort;  // 0 takes any free one
  std::string api_key;
  std::vector<std::string> allowed_origins;  // as parse_origin() gives them
  std::string model_name;
  size_t queue = 64;  // requests that may be running or waiting
  Logging logging = Logging::kNoText;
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
  // `chat` must outlive the server.
  void serve(const ChatService& chat);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spillway::server
