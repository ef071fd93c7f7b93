#include "server/http/client.h"

#include <algorithm>

#include "base/error.h"
#include "server/http/reader.h"
#include "server/http/socket.h"

namespace spillway::http {
namespace {

constexpr size_t kMaxResponseBytes = 16 * kMiB;
constexpr std::chrono::milliseconds kConnectTime = std::chrono::seconds(5);

}  // namespace

Response fetch(const Authority& server, const Request& request, std::string_view body,
               std::chrono::milliseconds time) {
  std::string bytes = fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n",
                                  request.method, request.path, server.text());
  for (const auto& [name, value] : request.headers) {
    require(value.find_first_of("\r\n") == std::string::npos, "a header is one line");
    bytes += fmt::format("{}: {}\r\n", name, value);
  }
  bytes += fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body);

  const auto start = Clock::now();
  const auto left = [&] { return start + time - Clock::now(); };
  const Socket socket =
      Socket::connect(server.host, server.port.value_or(80), start + std::min(time, kConnectTime));
  if (!socket.send(bytes, left())) throw Error("the request was not taken");

  Reader<false> reader(socket, Limits().header_bytes);
  const Header header = reader.read_header(left());
  Response response{header.status, std::string(header.request.header("content-type"))};
  reader.read_body(left(), [&](std::string_view piece) {
    response.body += piece;
    if (response.body.size() > kMaxResponseBytes) {
      throw Error("the response is larger than {}", format_bytes(kMaxResponseBytes));
    }
  });
  return response;
}

}  // namespace spillway::http
