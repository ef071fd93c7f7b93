#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace spillway::hub {

// `owner/name` or `owner/name:quantisation`. Each part is safe in a URL and as a file name.
struct ModelId {
  std::string owner;
  std::string name;
  std::string quantisation;

  static std::optional<ModelId> parse(std::string_view text);

  std::string repo() const { return owner + "/" + name; }
};

}  // namespace spillway::hub
