#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cmath>
#include <filesystem>
#include <optional>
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
  std::vector<RandomTensor> tensors{{"odd", {3}, kF32, {1, 0}}};
  add_matrix(tensors, "m", {kRows, kCols}, storage, kDeviation);
  return {container, {{"general.architecture", "none"}}, {{tensors}}};
}

std::vector<uint8_t> load(const ByteRange& range) {
  std::vector<uint8_t> bytes(range.size);
  if (!bytes.empty()) range.file->read(range.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<std::vector<float>> written_rows(const Recipe& recipe, uint64_t seed,
                                             Holes holes = Holes::kNone) {
  const TempDir dir;
  write_checkpoint(recipe, dir.path() / "out", seed, holes);
  const Checkpoint checkpoint(dir.path() / "out");
  const StoredMatrix stored = checkpoint.matrix("m.weight", kRows, kCols);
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

void for_every_storage(void (*expect)(Container, Storage)) {
  const std::vector<Storage> in_safetensors{{kBf16},         {kFp8},   {kFp8, kBf16}, {kFp8, kF32},
                                            {kFp8, kUe8m0},  {kNvfp4}, {kFp4},        {kInt4},
                                            {kInt4, {}, 64}, {kInt8}};
  for (const Storage storage : in_safetensors) expect(kSafetensors, storage);
  for (const Encoding encoding :
       {kF32, kF16, kQ8_0, kQ2K, kQ3K, kQ4K, kQ5K, kQ6K, kMxfp4, kIq2Xxs, kIq2S, kIq3Xxs, kIq4Xs}) {
    expect(kGguf, {encoding});
  }
}

TEST(Synth, EveryStorageGivesCentredDistinctRowsOfTheRightSize) {
  for_every_storage(expect_ordinary);
}

TEST(Synth, EveryStorageReadsHolesAsZeros) {
  for_every_storage([](Container container, Storage storage) {
    const auto rows = written_rows(one_matrix(container, storage), 0, Holes::kMatrices);
    EXPECT_EQ(std::ranges::count(rows, std::vector<float>(kCols)), kRows)
        << info(storage.encoding).name;
  });
}

// A hole may be less than a page, may be many small ones, and may end the file.
TEST(Synth, HolesTakeNoRoomAndLeaveTheirNeighboursInPlace) {
  std::vector<RandomTensor> tensors;
  const auto add = [&](size_t size, std::optional<Holes> hole_from) {
    tensors.push_back({fmt::format("{:05}", tensors.size()), {size}, kF32, {1, 0}, hole_from});
  };
  for (const size_t hole : {1, 1000, 1024, 1025, 5 << 20}) {
    add(hole, Holes::kExperts);
    add(7, Holes::kMatrices);
  }
  for (size_t i = 0; i < 500; ++i) add(1000, Holes::kExperts);

  for (const Container container : {kSafetensors, kGguf}) {
    const TempDir dir;
    const Written written =
        write_checkpoint({container, {{"general.architecture", "none"}}, {{tensors}}},
                         dir.path() / "out", 0, Holes::kExperts);
    const Checkpoint checkpoint(dir.path() / "out");
    for (const RandomTensor& tensor : tensors) {
      const auto bytes = load(checkpoint.matrix(tensor.name).codes);
      const float expected = tensor.hole_from == Holes::kExperts ? 0 : 1;
      EXPECT_EQ(formats::load_f32(bytes.data()), expected) << tensor.name;
      EXPECT_EQ(formats::load_f32(&bytes[bytes.size() - 4]), expected) << tensor.name;
    }
    struct stat status{};
    ASSERT_EQ(stat(checkpoint.files().front()->path().c_str(), &status), 0);
    EXPECT_LT(status.st_blocks * 512, 128 * kKiB);
    EXPECT_LT(written.disk_bytes, 128 * kKiB);
    EXPECT_GT(written.bytes, 20 * kMiB);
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
  const Written written = write_checkpoint(one_matrix(kSafetensors), out, 0, Holes::kNone,
                                           [&](uint64_t done, uint64_t /*total*/) {
                                             EXPECT_FALSE(fs::exists(out));
                                             reported = done;
                                           });
  uint64_t on_disk = 0;
  for (const auto& file : fs::directory_iterator(out)) on_disk += file.file_size();
  EXPECT_EQ(written.bytes, on_disk);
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
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "late", 0, Holes::kNone, take_the_name),
               "already exists");
  EXPECT_EQ(read_file(dir.path() / "late"), "mine");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(dir.path())), 3);
}

TEST(Synth, ChecksTheFolderAndItsSpaceFirst) {
  const TempDir dir;
  Recipe recipe = one_matrix(kGguf);
  const auto never = [](uint64_t, uint64_t) { throw Error("it began to write"); };
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "absent/out", 0, Holes::kNone, never),
               "No such file");
  recipe.shards[0].tensors.push_back({"exabyte", {kGiB, kGiB}, kFp8});
  recipe.container = kSafetensors;
  EXPECT_ERROR(write_checkpoint(recipe, dir.path() / "out", 0, Holes::kNone, never), "make room");
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

}  // namespace
}  // namespace spillway::synth
