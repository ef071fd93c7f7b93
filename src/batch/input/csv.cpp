#include <algorithm>
#include <utility>
#include <vector>

#include "api/json_text.h"
#include "base/error.h"
#include "batch/input/csv_rows.h"
#include "batch/input/records.h"
#include "chat/plain_text.h"

namespace spillway::batch {
namespace {

class CsvRecords final : public RecordReader {
 public:
  explicit CsvRecords(const std::filesystem::path& path)
      : rows_(path), header_(rows_.next().value_or(CsvRows::Row{})) {
    if (header_.cells.size() > api::kMaxKeys) {
      header_.problem = fmt::format("has more than {} columns; remove some", api::kMaxKeys);
    }
    if (!header_.problem.empty()) {
      throw Error("{}: the header on line {} {}", path.string(), header_.line, header_.problem);
    }
    for (std::string name : header_.cells) {
      // A repeated name is kept apart, and matters only if it is asked for.
      while (std::ranges::count(names_, name) > 0) name += ' ';
      names_.push_back(std::move(name));
    }
  }

  std::optional<Record> next() override {
    std::optional<CsvRows::Row> row = rows_.next();
    while (row && repeats_header(row->cells)) row = rows_.next();
    if (!row) return std::nullopt;
    Record record{.place = fmt::format("line {}", row->line), .header_line = header_.line};
    const std::string problem = row->problem.empty() ? check(row->cells) : row->problem;
    if (!problem.empty()) record.problem = record.place + ' ' + problem;
    for (size_t i = 0; i < std::min(row->cells.size(), names_.size()); ++i) {
      record.fields[names_[i]] = std::move(row->cells[i]);
    }
    return record;
  }

 private:
  // As in files that were joined, each perhaps with its byte order mark.
  bool repeats_header(std::vector<std::string> cells) const {
    if (!cells.empty()) cells[0] = plain_text(std::move(cells[0]), "a cell");
    return cells.size() > 1 && cells == header_.cells;
  }

  std::string check(const std::vector<std::string>& cells) const {
    if (cells.size() != names_.size()) {
      return fmt::format(
          "has {} cells, but the header on line {} has {}; quote cells that hold the delimiter or "
          "a line break",
          cells.size(), header_.line, names_.size());
    }
    // Many programs that write tabs quote nothing, so a text's own quotes can enclose whole rows.
    const auto holds_rows = [&](const std::string& cell) {
      const size_t tabs = std::ranges::count(cell, '\t');
      return tabs > 0 && tabs == std::ranges::count(cell, '\n') * (cells.size() - 1);
    };
    if (rows_.delimiter() != '\t' || std::ranges::none_of(cells, holds_rows)) return "";
    return "has a quote that seems to enclose the rows after it; quote that cell properly";
  }

  CsvRows rows_;
  CsvRows::Row header_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<RecordReader> open_csv(const std::filesystem::path& path) {
  return std::make_unique<CsvRecords>(path);
}

}  // namespace spillway::batch
