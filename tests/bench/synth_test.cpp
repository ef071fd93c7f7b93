#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/byte_size.h"
#include "bench/synth/storage.h"
#include "bench/synth/write.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

namespace spillway::synth {
namespace {

namespace fs = std::filesystem;
using enum Encoding;
using enum Container;

constexpr size_t kRows = 4096;
constexpr size_t kCols = 512;
constexpr float kDeviation = 0.0076F;  // the least that any model has

// The odd tensor makes a GGUF pad.
Recipe one_matrix(Container container, Storage storage = {}) {
  Recipe recipe{container, {{"general.architecture", "none"}}, {{"odd", {3}, kF32, {1, 0}}}};
  add_matrix(recipe.tensors, "m", {kRows, kCols}, storage, kDeviation);
  return recipe;
}

std::vector<uint8_t> load(const ByteRange& range) {
  std::vector<uint8_t> bytes(range.size);
  if (!bytes.empty()) range.file->read(range.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<std::vector<float>> written_rows(const Recipe& recipe, uint64_t seed) {
  const TempDir dir;
  write_checkpoint(recipe, dir.path() / "out", seed);
  const Checkpoint checkpoint(dir.path() / "out");
  const StoredMatrix stored = checkpoint.matrix("m.weight");
  const auto codes = load(stored.codes);
  const auto scales = load(stored.scales);
  const auto global = load(stored.global_scale);
  std::vector rows(kRows, std::vector<float>(kCols));
  for (size_t row = 0; row < kRows; ++row) {
    decode_row({stored.format, codes.data(), scales.data(), global.data()}, row, rows[row]);
  }
  return rows;
}

void expect_ordinary(Container container, Storage storage) {
  SCOPED_TRACE(info(storage.encoding).name);
  const auto rows = written_rows(one_matrix(container, storage), 0);
  double sum = 0;
  double squares = 0;
  for (const std::vector<float>& row : rows) {
    for (const double value : row) {
      sum += value / kDeviation;
      squares += std::pow(value / kDeviation, 2);
    }
  }
  EXPECT_NEAR(sum / (kRows * kCols), 0, 0.01);
  EXPECT_NEAR(std::sqrt(squares / (kRows * kCols)), 1, 0.2);  // a matrix's one scale is random too
  EXPECT_EQ(std::set(rows.begin(), rows.end()).size(), kRows);
}

TEST(Synth, EveryStorageGivesCentredDistinctRowsOfTheRightSize) {
  for (const Storage storage : {Storage{kBf16}, {kFp8}, {kFp8, kBf16}, {kNvfp4}}) {
    expect_ordinary(kSafetensors, storage);
  }
  for (const Encoding encoding : {kF32, kQ8_0, kQ4K, kQ5K, kQ6K}) {
    expect_ordinary(kGguf, {encoding});
  }
}

TEST(Synth, TheSeedDecidesTheWeights) {
  const Recipe recipe = one_matrix(kGguf, {kQ4K});
  const auto rows = written_rows(recipe, 1);
  EXPECT_TRUE(written_rows(recipe, 1) == rows);
  EXPECT_NE(written_rows(recipe, 2).back(), rows.back());
}

TEST(Synth, TheNameAppearsOnlyAtTheEnd) {
  const TempDir dir;
  const fs::path out = dir.path() / "out/";
  uint64_t reported = 0;
  const uint64_t size =
      write_checkpoint(one_matrix(kSafetensors), out, 0, [&](uint64_t done, uint64_t /*total*/) {
        EXPECT_FALSE(fs::exists(out));
        reported = done;
      });
  uint64_t on_disk = 0;
  for (const auto& file : fs::directory_iterator(out)) on_disk += file.file_size();
  EXPECT_EQ(size, on_disk);
  EXPECT_EQ(reported, on_disk);
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(dir.path())), 1);
}

TEST(Synth, OverwritesNothing) {
  const TempDir dir;
  const Recipe recipe = one_matrix(kGguf);
  fs::create_symlink("nowhere", dir.path() / "link");
  for (const fs::path& taken : {dir.write("file", "mine"), dir.path() / "link", dir.path() / ""}) {
    EXPECT_ERROR(write_checkpoint(recipe, taken, 0), "already exists");
  }
  const auto take_the_name = [&](uint64_t done, uint64_t total) {
    if (done == total) dir.write("late", "mine");
  };
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "late", 0, take_the_name), "already exists");
  EXPECT_EQ(read_file(dir.path() / "late"), "mine");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(dir.path())), 3);
}

TEST(Synth, ChecksTheFolderAndItsSpaceFirst) {
  const TempDir dir;
  Recipe recipe = one_matrix(kGguf);
  const auto never = [](uint64_t, uint64_t) { throw Error("it began to write"); };
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "absent/out", 0, never), "No such file");
  recipe.tensors.push_back({"exabyte", {kGiB, kGiB}, kFp8});
  recipe.container = kSafetensors;
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "out", 0, never), "make room");
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

}  // namespace
}  // namespace spillway::synth
