#include "batch/input/records.h"

#include <strings.h>

#include "chat/chat_request.h"
#include "text/tokenizer/unicode.h"

namespace spillway::batch {

const Json* Record::find(std::string_view name) const {
  const auto find_as = [&](const auto& form) {
    const auto wanted = form(trim(name));
    const Json* found = nullptr;
    for (auto field = fields.begin(); field != fields.end(); ++field) {
      if (form(trim(field.key())) != wanted) continue;
      if (found) throw BadRequest("{} has more than one field {:?}; rename one", place, name);
      found = &*field;
    }
    return found;
  };
  const Json* found = find_as([](std::string_view text) { return text; });
  return found ? found : find_as(fold_case);
}

std::unique_ptr<RecordReader> open_records(const std::filesystem::path& path,
                                           const std::filesystem::path& scratch) {
  if (std::filesystem::is_directory(path)) return open_folder(path, scratch);
  const auto ends_in = [&](const char* ending) {
    return strcasecmp(path.extension().c_str(), ending) == 0;
  };
  return ends_in(".csv") || ends_in(".tsv") ? open_csv(path) : open_json_lines(path);
}

}  // namespace spillway::batch
