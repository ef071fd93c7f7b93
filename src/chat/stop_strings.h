#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spillway {

// Cuts a stream of text where a stop string first completes, however the stream was split.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  // Returns the text that can no longer be part of a stop string.
  std::string push(std::string_view text);
  // Ends the stream, and returns what was held back.
  std::string flush();
  bool stopped() const { return hit_.has_value(); }
  // The stop string that cut the stream.
  const std::optional<std::string>& hit() const { return hit_; }

 private:
  std::vector<std::string> stops_;  // longest first
  std::string held_;
  std::optional<std::string> hit_;
};

}  // namespace spillway
