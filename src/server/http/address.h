#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace spillway::http {

// The middle of a URL, and the value of a Host header.
struct Authority {
  std::string host;  // in lower case, and without an IPv6 address's brackets
  std::optional<uint16_t> port;

  // Reads "name", "name:80" or "[::1]:80". Empty for anything else.
  static std::optional<Authority> parse(std::string_view text);
  std::string text() const;

  bool operator==(const Authority&) const = default;
};

// Whether `host` is "localhost" or a loopback address. No name is looked up.
bool is_loopback(const std::string& host);

std::string to_lower(std::string_view text);

}  // namespace spillway::http
