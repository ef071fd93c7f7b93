#include "base/byte_size.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace spillway {
namespace {

constexpr std::string_view kPrefixes = "KMGT";

// Returns NaN for what is not a unit.
double unit_bytes(std::string unit) {
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  if (unit.empty() || unit == "B") return 1;
  const size_t power = kPrefixes.find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "IB")) return NAN;
  return std::pow(1024.0, power + 1);
}

}  // namespace

uint64_t parse_bytes(std::string_view text) {
  double count = NAN;
  const char* unit = std::from_chars(text.begin(), text.end(), count).ptr;
  const double bytes = count * unit_bytes({unit, text.end()});
  if (std::isnan(bytes) || bytes < 0 || bytes > 0x1p62) {
    throw Error("'{}' is not a size; write it like 8G, 8GiB or 512M", text);
  }
  return static_cast<uint64_t>(bytes);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / kKiB;
  size_t power = 0;
  for (; value >= 1024 && power + 1 < kPrefixes.size(); ++power) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, kPrefixes[power]);
}

}  // namespace spillway
