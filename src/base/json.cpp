#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json_builder.h"

namespace spillway {
namespace {

// Each takes up to 100 bytes, and a file could otherwise hold a hundred million.
constexpr size_t kMaxValues = size_t{1} << 22;

}  // namespace

template <typename Document>
Document parse_json(std::string_view text, std::string_view origin) {
  JsonBuilder builder({.depth = kMaxJsonDepth, .values = kMaxValues});
  if (Json::sax_parse(text, &builder)) return builder.take();
  if (builder.fault() == JsonBuilder::Fault::kPastLimit) {
    throw Error("{}: JSON {}; replace the file", origin, builder.excess());
  }
  if (builder.fault() == JsonBuilder::Fault::kHugeNumber) {
    throw Error("{}: a JSON number is out of range; correct it or download it again", origin);
  }
  throw Error("{}: not valid JSON at byte {}; correct it or download it again", origin,
              builder.bad_byte());
}

template Json parse_json<Json>(std::string_view, std::string_view);
template nlohmann::json parse_json<nlohmann::json>(std::string_view, std::string_view);

Json read_json(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string());
}

JsonSize json_size(const Json& value) {
  JsonSize size{.values = 1};
  if (value.is_string()) size.text_bytes = value.get_ref<const std::string&>().size();
  if (!value.is_structured()) return size;
  for (auto member = value.begin(); member != value.end(); ++member) {
    const JsonSize inner = json_size(*member);
    size.values += inner.values;
    size.text_bytes += inner.text_bytes + (value.is_object() ? member.key().size() : 0);
  }
  return size;
}

}  // namespace spillway
