#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.h"
#include "batch/input/csv_rows.h"
#include "batch/input/records.h"
#include "server/api/json_text.h"
#include "text/tokenizer/unicode.h"

namespace spillway::batch {
namespace {

class CsvRecords final : public RecordReader {
 public:
  explicit CsvRecords(const std::filesystem::path& path) : rows_(path) {
    CsvRows::Row header = rows_.next().value_or(CsvRows::Row{});
    if (header.cells.size() > server::kMaxKeys) {
      header.problem = fmt::format("has more than {} columns; remove some", server::kMaxKeys);
    }
    if (!header.problem.empty()) {
      throw Error("{}: the header on line {} {}", path.string(), header.line, header.problem);
    }
    header_line_ = header.line;
    for (std::string& name : header.cells) {
      // A repeated name is kept apart, and matters only if it is asked for.
      while (std::ranges::count(names_, name) > 0) name += ' ';
      names_.push_back(std::move(name));
    }
  }

  std::optional<Record> next() override {
    std::optional<CsvRows::Row> row = rows_.next();
    if (!row) return std::nullopt;
    Record record{fmt::format("line {}", row->line)};
    std::vector<std::string>& cells = row->cells;
    for (size_t i = 0; i < std::min(cells.size(), names_.size()); ++i) {
      record.fields[names_[i]] = std::move(cells[i]);
    }
    if (!std::ranges::all_of(cells | std::views::drop(names_.size()), &std::string_view::empty,
                             trim)) {
      row->problem = fmt::format(
          "has {} cells, but the header on line {} has {}; quote cells that hold the delimiter",
          cells.size(), header_line_, names_.size());
    }
    if (!row->problem.empty()) record.problem = record.place + ' ' + row->problem;
    return record;
  }

 private:
  CsvRows rows_;
  std::vector<std::string> names_;
  size_t header_line_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_csv(const std::filesystem::path& path) {
  return std::make_unique<CsvRecords>(path);
}

}  // namespace spillway::batch
