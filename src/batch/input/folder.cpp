#include <set>
#include <utility>

#include "base/error.h"
#include "batch/input/records.h"
#include "batch/input/text_cursor.h"
#include "chat/plain_text.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway::batch {
namespace {

namespace fs = std::filesystem;

// The folder is listed again for each this many files, so that their names are never all held.
constexpr size_t kNamesAtOnce = 8192;

std::string as_text(std::string_view name) {
  Utf8Stream characters;
  const std::string text = characters.push(name);
  return text + characters.flush();
}

std::string read_document(const fs::path& path, const std::string& name) {
  std::error_code failure;
  if (fs::file_size(path, failure) > kMaxItemBytes && !failure) {
    throw Error("{} is over the limit of {}", name, format_bytes(kMaxItemBytes));
  }
  if (failure) throw Error("{} cannot be read ({})", name, failure.message());
  std::string text = plain_text(read_file(path), name);
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

class Folder final : public RecordReader {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {}

  std::optional<Record> next() override {
    if (names_.empty()) list_more();
    if (names_.empty()) return std::nullopt;
    last_ = std::move(names_.extract(names_.begin()).value());
    Record record{as_text(last_)};
    record.fields["id"] = record.place;
    try {
      record.fields["text"] = read_document(path_ / last_, record.place);
    } catch (const Error& error) {
      record.problem = error.what();
    }
    return record;
  }

 private:
  void list_more() try {
    const size_t root = (path_ / "").native().size();
    for (fs::recursive_directory_iterator entry(path_), end; entry != end; ++entry) {
      if (entry->path().filename().native().starts_with('.')) {
        entry.disable_recursion_pending();
        continue;
      }
      std::string name = entry->path().native().substr(root);
      if (name <= last_ || (!entry->is_symlink() && entry->is_directory())) continue;
      names_.insert(std::move(name));
      if (names_.size() > kNamesAtOnce) names_.erase(std::prev(names_.end()));
    }
  } catch (const fs::filesystem_error& error) {
    throw Error("{}: cannot list all of it ({}); check its folders' permissions", path_.string(),
                error.code().message());
  }

  fs::path path_;
  std::set<std::string> names_;  // the first that follow `last_`
  std::string last_;
};

}  // namespace

std::unique_ptr<RecordReader> open_folder(const fs::path& path) {
  return std::make_unique<Folder>(path);
}

}  // namespace spillway::batch
