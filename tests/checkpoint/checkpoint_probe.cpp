// checkpoint_probe MODEL                      prints the config as JSON
// checkpoint_probe MODEL NAME [FIRST COUNT]   prints "rows cols\n", then the rows as raw F32
// checkpoint_probe MODEL NAME --cols COLS     the same, where the file records no shape
// checkpoint_probe MODEL NAME --integers      prints a table of integers as JSON

#include <fmt/ranges.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace spillway {
namespace {

std::vector<uint8_t> load(const ByteRange& range) {
  std::vector<uint8_t> bytes(range.size);
  if (!bytes.empty()) range.file->read(range.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void print_values(const StoredMatrix& stored) {
  const std::vector<uint8_t> codes = load(stored.codes);
  const std::vector<uint8_t> scales = load(stored.scales);
  const std::vector<uint8_t> global_scale = load(stored.global_scale);
  const Matrix matrix{stored.format, codes.data(), scales.data(), global_scale.data()};

  fmt::print("{} {}\n", matrix.format.rows, matrix.format.cols);
  std::vector<float> values(matrix.format.cols);
  for (size_t row = 0; row < matrix.format.rows; ++row) {
    decode_row(matrix, row, values);
    std::fwrite(values.data(), sizeof(float), values.size(), stdout);
  }
}

void print_integers(const StoredIntegers& stored) {
  std::vector rows(stored.rows, std::vector<int64_t>(stored.cols));
  for (size_t row = 0; row < stored.rows; ++row) stored.read_row(row, rows[row]);
  fmt::print("{}\n", rows);
}

void probe(const std::vector<std::string>& args) {
  const Checkpoint checkpoint(args.at(0));
  if (args.size() == 1) {
    fmt::print("{}\n", checkpoint.config().dump());
  } else if (args.size() == 2) {
    print_values(checkpoint.matrix(args[1]));
  } else if (args[2] == "--integers") {
    print_integers(checkpoint.integers(args[1]));
  } else if (args[2] == "--cols") {
    print_values(checkpoint.matrix(args[1], 0, std::stoul(args.at(3))));
  } else {
    print_values(
        checkpoint.matrix(args[1]).slice_rows(std::stoul(args[2]), std::stoul(args.at(3))));
  }
}

}  // namespace
}  // namespace spillway

int main(int argc, char** argv) {
  try {
    spillway::probe({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
