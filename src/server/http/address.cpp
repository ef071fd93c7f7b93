#include "server/http/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <memory>

namespace spillway::http {
namespace {

constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";

std::optional<in6_addr> parse_ipv6(const std::string& text) {
  in6_addr address{};
  if (inet_pton(AF_INET6, text.c_str(), &address) != 1) return std::nullopt;
  return address;
}

std::optional<uint16_t> parse_port(std::string_view text) {
  uint16_t port = 0;
  const char* first = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(first, first + text.size(), port);
  if (error != std::errc() || end != first + text.size()) return std::nullopt;
  return port;
}

}  // namespace

std::optional<Authority> Authority::parse(std::string_view text) {
  Authority authority;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    authority.port = parse_port(text.substr(colon + 1));
    if (!authority.port) return std::nullopt;
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    authority.host = to_lower(text.substr(1, text.size() - 2));
    if (!parse_ipv6(authority.host)) return std::nullopt;
  } else {
    authority.host = to_lower(text);
    if (text.empty() || authority.host.find_first_not_of(kNameCharacters) != std::string::npos) {
      return std::nullopt;
    }
  }
  return authority;
}

std::string Authority::text() const {
  const std::string name = host.find(':') == std::string::npos ? host : '[' + host + ']';
  return port ? fmt::format("{}:{}", name, *port) : name;
}

bool is_loopback(const std::string& host) {
  if (to_lower(host) == "localhost") return true;
  if (in_addr ipv4{}; inet_pton(AF_INET, host.c_str(), &ipv4) == 1) {
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const std::optional<in6_addr> address = parse_ipv6(host);
  if (!address) return false;
  if (IN6_IS_ADDR_LOOPBACK(&*address)) return true;
  return IN6_IS_ADDR_V4MAPPED(&*address) && address->s6_addr[12] == IN_LOOPBACKNET;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

}  // namespace spillway::http
