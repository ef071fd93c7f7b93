#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// All that the module which links Arrow offers; see cmake/csv.cmake.
namespace spillway::batch {

struct CsvCell {
  std::string text;
  bool quoted = false;
};

inline constexpr const char* kCsvModule = "libspillway_csv.so";

// Splits the first row of `text`. Returns its size with its line break, or 0 if it does not end.
extern "C" size_t spillway_split_csv_row(std::string_view text, char delimiter,
                                         std::vector<CsvCell>& cells);

}  // namespace spillway::batch
