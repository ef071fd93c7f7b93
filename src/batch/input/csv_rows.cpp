#include "batch/input/csv_rows.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "chat/plain_text.h"
#include "text/tokenizer/unicode.h"

namespace spillway::batch {
namespace {

constexpr std::string_view kDelimiters = ",;\t|";
// For a file of one column, whose texts may hold any of those unquoted.
constexpr char kNoDelimiter = '\x1F';
// With which a file can tell Excel its delimiter.
constexpr std::string_view kHint = "sep=";

// It stays loaded.
auto load_module() {
  void* module = dlopen(kCsvModule, RTLD_LAZY);
  void* split = module ? dlsym(module, "spillway_split_csv_row") : nullptr;
  if (!split) {
    throw Error("CSV cannot be read ({}); build Spillway again, or give JSON Lines",
                dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  }
  return reinterpret_cast<decltype(&spillway_split_csv_row)>(split);
}

// Arrow reads on past a stray quote, and so would drop it or take whole rows for one cell.
bool is_well_quoted(std::string_view row, const std::vector<CsvCell>& cells, char delimiter) {
  std::string written;
  for (const auto& [text, quoted] : cells) {
    if (quoted) written += '"';
    for (const char c : text) written.append(quoted && c == '"' ? 2 : 1, c);
    if (quoted) written += '"';
    written += delimiter;
  }
  written.pop_back();
  return row.starts_with(written);
}

}  // namespace

CsvRows::CsvRows(const std::filesystem::path& path, std::optional<char> delimiter)
    : cursor_(path), split_(load_module()), delimiter_(delimiter ? *delimiter : find_delimiter()) {}

std::optional<std::string> CsvRows::peek(char delimiter, std::vector<CsvCell>& cells) const {
  return cursor_.peek([&](std::string_view text) { return split_(text, delimiter, cells); });
}

char CsvRows::find_delimiter() {
  std::vector<CsvCell> cells;
  while (!cursor_.at_end()) {
    const std::optional<std::string> row = peek(kNoDelimiter, cells);
    if (!row) break;
    const bool is_hint = row->starts_with(kHint) && cells[0].text.size() == kHint.size() + 1;
    if (!is_hint && row->find_first_not_of(" \r\n") != std::string::npos) break;
    cursor_.skip(*row);
    if (is_hint) return cells[0].text.back();
  }
  char best = kNoDelimiter;
  size_t most = 1;
  for (const char delimiter : kDelimiters) {
    const std::optional<std::string> row = peek(delimiter, cells);
    if (!row || cells.size() <= most || !is_well_quoted(*row, cells, delimiter)) continue;
    best = delimiter;
    most = cells.size();
  }
  return best;
}

std::optional<CsvRows::Row> CsvRows::next() {
  for (std::vector<CsvCell> cells; !cursor_.at_end();) {
    Row row{cursor_.line()};
    const std::optional<std::string> text = peek(delimiter_, cells);
    if (!text) {
      throw Error("{}: the row on line {} has a quote that is never closed, or is over {}; mend it",
                  cursor_.path().string(), row.line, format_bytes(kMaxItemBytes));
    }
    cursor_.skip(*text);
    if (!is_well_quoted(*text, cells, delimiter_)) {
      row.problem = "has text after a closing quote; double the quotes within a quoted cell";
      if (cursor_.line() == row.line + 1) return row;
      throw Error("{}: the row on lines {} to {} {}", cursor_.path().string(), row.line,
                  cursor_.line() - 1, row.problem);
    }
    if (find_invalid_utf8(*text) != std::string_view::npos) {
      row.problem = "is not UTF-8; save the file as CSV UTF-8";
      return row;
    }
    for (CsvCell& cell : cells) {
      drop_carriage_returns(row.cells.emplace_back(std::move(cell.text)));
    }
    if (!std::ranges::all_of(row.cells, &std::string_view::empty, trim)) return row;
  }
  return std::nullopt;
}

}  // namespace spillway::batch
