#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace spillway {
namespace {

// Checked on the text, because even parsing copies values, which recurses.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
  }
  return depth > kMaxJsonDepth;
}

}  // namespace

template <typename Document>
Document parse_json(std::string_view text, std::string_view origin) {
  if (nests_too_deeply(text)) {
    throw Error("{}: JSON nests more than {} levels deep; replace the file", origin, kMaxJsonDepth);
  }
  try {
    return Document::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw Error("{}: not valid JSON at byte {}; correct it or download it again", origin,
                error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    throw Error("{}: a JSON number is out of range; correct it or download it again", origin);
  }
}

template Json parse_json<Json>(std::string_view, std::string_view);
template nlohmann::json parse_json<nlohmann::json>(std::string_view, std::string_view);

Json read_json(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string());
}

}  // namespace spillway
