#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "server/http/http.h"
#include "server/http/socket.h"

namespace spillway::http {

// A message that cannot be taken, with the status that says so.
class Refused : public Error {
 public:
  Refused(int status, std::string_view message) : Error("{}", message), status_(status) {}

  Refusal refusal() const { return {status_, what()}; }

 private:
  int status_;
};

struct Header {
  Request request;  // of a response, only the headers
  int status = 0;   // of a response
  bool http_1_0 = false;
  bool keep_alive = false;
  std::optional<uint64_t> content_length;
};

// Parses the requests, or the responses, that come over a socket. Failures throw Refused.
template <bool kRequests>
class Reader {
 public:
  Reader(const Socket& socket, size_t header_bytes);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  // Starts the next message.
  Header read_header(Clock::duration time);
  void read_body(Clock::duration time, FunctionRef<void(std::string_view)> take);

  // Whether the message has been read to its end.
  bool done() const;
  // Whether some of the next message has been received with it.
  bool has_more() const { return !input_.empty(); }

 private:
  struct Parser;  // keeps Beast, which is slow to compile, in one file

  bool receive(Clock::time_point deadline);
  bool parse();

  const Socket& socket_;
  size_t header_bytes_;
  std::string input_;
  std::unique_ptr<Parser> parser_;
};

// Such as "Not Found".
std::string_view reason_phrase(int status);

}  // namespace spillway::http
