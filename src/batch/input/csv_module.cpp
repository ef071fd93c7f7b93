#include "batch/input/csv_module.h"

#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <stdexcept>

namespace spillway::batch {
namespace {

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

size_t spillway_split_csv_row(std::string_view text, char delimiter, std::vector<CsvCell>& cells) {
  const arrow::csv::ParseOptions options{
      .delimiter = delimiter, .newlines_in_values = true, .ignore_empty_lines = false};
  arrow::csv::BlockParser parser(arrow::system_memory_pool(), options, /*num_cols=*/-1,
                                 /*first_row=*/-1, /*max_num_rows=*/1);
  uint32_t size = 0;
  const arrow::Status status = parser.Parse(text, &size);
  if (status.IsInvalid()) return 0;  // it has no whole row from which to count the columns
  check(status);
  cells.clear();
  check(parser.VisitLastRow([&](const uint8_t* data, uint32_t bytes, bool quoted) {
    cells.push_back({{reinterpret_cast<const char*>(data), bytes}, quoted});
    return arrow::Status::OK();
  }));
  return size;
}

}  // namespace spillway::batch
