#include "chat/stop_strings.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace spillway {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
  std::ranges::sort(stops_, std::greater(), [](const std::string& stop) { return stop.size(); });
}

std::string StopStrings::push(std::string_view text) {
  if (hit_) return {};
  for (const char byte : text) {
    held_ += byte;
    for (const std::string& stop : stops_) {
      if (!held_.ends_with(stop)) continue;
      hit_ = stop;
      held_.resize(held_.size() - stop.size());
      return flush();
    }
  }

  const auto may_begin_at = [&](size_t start) {
    const std::string_view rest = std::string_view(held_).substr(start);
    return std::ranges::any_of(stops_, [&](const auto& stop) { return stop.starts_with(rest); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !may_begin_at(safe)) ++safe;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

std::string StopStrings::flush() { return std::exchange(held_, {}); }

}  // namespace spillway
