#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace spillway::hub {

// `owner/name` or `owner/name:quantisation`. The owner and the name are safe in a URL and as file
// names. The quantisation is a tag such as Q4_K_M, or a GGUF file's name or path.
struct ModelId {
  std::string owner;
  std::string name;
  std::string quantisation;

  static std::optional<ModelId> parse(std::string_view text);
  // The same, but throws Error.
  static ModelId expect(std::string_view text);

  static bool is_tag(std::string_view text);

  std::string repo() const { return owner + "/" + name; }
  std::string text() const { return quantisation.empty() ? repo() : repo() + ":" + quantisation; }
};

// What errors call a model that may be a mistyped path.
inline std::string uncached_subject(std::string_view model) {
  return std::string(model) + " (neither a local path nor cached)";
}

}  // namespace spillway::hub
