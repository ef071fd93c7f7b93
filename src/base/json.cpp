#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace spillway {
namespace {

// The parser is iterative, but copying and printing a document recurse.
template <typename Document>
bool nests_too_deeply(const Document& value, int depth) {
  if (!value.is_structured()) return false;
  if (depth == kMaxJsonDepth) return true;
  return std::any_of(value.begin(), value.end(),
                     [&](const Document& child) { return nests_too_deeply(child, depth + 1); });
}

}  // namespace

template <typename Document>
Document parse_json(std::string_view text, std::string_view origin) {
  try {
    Document document = Document::parse(text);
    if (nests_too_deeply(document, 0)) {
      throw Error("{}: JSON nests more than {} levels deep; replace the file", origin,
                  kMaxJsonDepth);
    }
    return document;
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
