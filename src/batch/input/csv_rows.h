#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "batch/input/csv_module.h"
#include "batch/input/text_cursor.h"

namespace spillway::batch {

// The rows of a CSV file that are not blank.
class CsvRows {
 public:
  struct Row {
    size_t line = 0;
    std::vector<std::string> cells;  // with LF for CRLF
    std::string problem;             // if not empty, there are no cells
  };

  // Without a `delimiter`, it is the one that splits the first row into the most cells.
  explicit CsvRows(const std::filesystem::path& path, std::optional<char> delimiter = {});

  char delimiter() const { return delimiter_; }
  // Throws Error where it cannot tell where a row ends.
  std::optional<Row> next();

 private:
  std::optional<std::string> peek(char delimiter, std::vector<CsvCell>& cells) const;
  char find_delimiter();

  TextCursor cursor_;
  decltype(&spillway_split_csv_row) split_;
  char delimiter_;
};

}  // namespace spillway::batch
