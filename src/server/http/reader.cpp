#include "server/http/reader.h"

#include <array>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <limits>

#include "base/byte_size.h"
#include "server/http/address.h"

namespace spillway::http {
namespace {

namespace beast = boost::beast::http;

constexpr size_t kPieceBytes = 16 * kKiB;

void read_first_line(const beast::request_header<>& from, Header& header) {
  header.request.method = from.method_string();
  const std::string_view target = from.target();
  header.request.path = target.substr(0, target.find('?'));
}

void read_first_line(const beast::response_header<>& from, Header& header) {
  header.status = static_cast<int>(from.result_int());
}

[[noreturn]] void fail_early_end() {
  throw Refused(400, "the connection ended before the message did");
}

}  // namespace

template <bool kRequests>
struct Reader<kRequests>::Parser {
  beast::parser<kRequests, beast::buffer_body> beast;
};

template <bool kRequests>
Reader<kRequests>::Reader(const Socket& socket, size_t header_bytes)
    : socket_(socket), header_bytes_(header_bytes) {}

template <bool kRequests>
Reader<kRequests>::~Reader() = default;

template <bool kRequests>
bool Reader<kRequests>::done() const {
  return parser_ && parser_->beast.is_done();
}

// False at the connection's end.
template <bool kRequests>
bool Reader<kRequests>::receive(Clock::time_point deadline) {
  std::array<char, kPieceBytes> piece{};
  const std::optional<size_t> count = socket_.receive(piece, deadline);
  if (!count) {
    throw Refused(408, fmt::format("the {} took too long to arrive",
                                   parser_->beast.is_header_done() ? "body" : "header"));
  }
  input_.append(piece.data(), *count);
  return *count > 0;
}

// False if it needs more input.
template <bool kRequests>
bool Reader<kRequests>::parse() {
  if (input_.empty()) return false;
  boost::beast::error_code error;
  input_.erase(0, parser_->beast.put(boost::asio::buffer(input_.data(), input_.size()), error));
  if (!error || error == beast::error::need_buffer) return true;
  if (error == beast::error::need_more && input_.size() <= header_bytes_) return false;
  if (error == beast::error::need_more || error == beast::error::header_limit) {
    throw Refused(431, fmt::format("the header is larger than {}", format_bytes(header_bytes_)));
  }
  throw Refused(400, fmt::format("this is not valid HTTP/1.1: {}", error.message()));
}

template <bool kRequests>
Header Reader<kRequests>::read_header(Clock::duration time) {
  const auto deadline = Clock::now() + time;
  parser_ = std::make_unique<Parser>();
  auto& parser = parser_->beast;
  parser.header_limit(static_cast<uint32_t>(header_bytes_));
  parser.body_limit(std::numeric_limits<uint64_t>::max());  // whoever takes the body counts it
  while (!parser.is_header_done()) {
    if (!parse() && !receive(deadline)) fail_early_end();
  }

  Header header{.http_1_0 = parser.get().version() == 10, .keep_alive = parser.keep_alive()};
  if (const auto length = parser.content_length()) header.content_length = *length;
  read_first_line(parser.get().base(), header);
  for (const auto& field : parser.get()) {
    const auto [entry, is_new] = header.request.headers.try_emplace(to_lower(field.name_string()));
    entry->second.append(is_new ? "" : ", ").append(field.value());
  }
  return header;
}

template <bool kRequests>
void Reader<kRequests>::read_body(Clock::duration time, FunctionRef<void(std::string_view)> take) {
  const auto deadline = Clock::now() + time;
  auto& parser = parser_->beast;
  auto& room = parser.get().body();
  std::array<char, kPieceBytes> piece{};
  while (!parser.is_done()) {
    room.data = piece.data();
    room.size = piece.size();
    const bool advanced = parse();
    take({piece.data(), piece.size() - room.size});
    if (advanced || receive(deadline)) continue;
    if (!parser.need_eof()) fail_early_end();
    return;
  }
}

template class Reader<true>;
template class Reader<false>;

std::string_view reason_phrase(int status) {
  return beast::obsolete_reason(beast::int_to_status(static_cast<unsigned>(status)));
}

}  // namespace spillway::http
