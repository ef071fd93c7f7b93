#include "api/json_text.h"
#include "batch/input/records.h"
#include "batch/input/text_cursor.h"
#include "chat/chat_request.h"

namespace spillway::batch {
namespace {

class JsonLines final : public RecordReader {
 public:
  explicit JsonLines(const std::filesystem::path& path) : cursor_(path) {
    if (cursor_.at_end() || cursor_.peek([](std::string_view) { return 1; }) != "[") return;
    throw Error("{}: line 1 begins a JSON array; make it an object on each line, with jq -c '.[]'",
                path.string());
  }

  std::optional<Record> next() override {
    while (!cursor_.at_end()) {
      Record record{fmt::format("line {}", cursor_.line())};
      const std::optional<std::string> line = cursor_.peek(kLineSize);
      if (!line) {
        cursor_.skip_line();
        record.problem =
            fmt::format("{} is over the limit of {}", record.place, format_bytes(kMaxItemBytes));
        return record;
      }
      cursor_.skip(*line);
      if (line->find_first_not_of(" \t\r\n") == std::string::npos) continue;
      try {
        record.fields = api::parse_body(*line, record.place);
      } catch (const BadRequest& error) {
        record.problem = error.what();
      }
      return record;
    }
    return std::nullopt;
  }

 private:
  TextCursor cursor_;
};

}  // namespace

std::unique_ptr<RecordReader> open_json_lines(const std::filesystem::path& path) {
  return std::make_unique<JsonLines>(path);
}

}  // namespace spillway::batch
