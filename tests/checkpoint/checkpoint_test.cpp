#include "checkpoint/checkpoint.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "checkpoint/tensor_table.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kHuge = uint64_t{1} << 62;
constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";

std::string u32(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }
std::string u64(uint64_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }
std::string sized(const std::string& text) { return u64(text.size()) + text; }

// Whatever one byte of a file becomes, it opens or is refused with an Error.
void expect_damage_is_survived(const TempDir& dir, const std::string& name,
                               const std::string& file) {
  size_t refused = 0;
  for (size_t at = 0; at < file.size(); ++at) {
    for (const char byte : {'\0', '9', '\xFF'}) {
      dir.write(name, std::string(file).replace(at, 1, 1, byte));
      try {
        Checkpoint(dir.path()).matrix("w");
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("\n")));
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, file.size());
}

struct Entry {
  std::string name;
  std::string dtype;
  std::vector<size_t> shape;
};

// The values are all zero.
std::string safetensors(const std::vector<Entry>& entries) {
  std::vector<std::string> members;
  size_t end = 0;
  for (const auto& [name, dtype, shape] : entries) {
    size_t size = 1;
    if (dtype.ends_with("16")) size = 2;
    if (dtype.ends_with("32")) size = 4;
    for (const size_t dimension : shape) size *= dimension;
    members.push_back(fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                                  name, dtype, shape, end, end + size));
    end += size;
  }
  return sized(fmt::format("{{{}}}", fmt::join(members, ","))) + std::string(end, '\0');
}

class Safetensors : public testing::Test {
 protected:
  Safetensors() { dir.write("config.json", R"({"model_type": "llama"})"); }

  Checkpoint open() const { return Checkpoint(dir.path()); }
  Checkpoint open(const std::vector<Entry>& entries) const {
    dir.write("model.safetensors", safetensors(entries));
    return open();
  }
  void open_header(const std::string& header) const {
    dir.write("model.safetensors", sized(header) + std::string(64, '\0'));
    open();
  }
  void write_index(const std::string& weight_map) const {
    dir.write("model.safetensors.index.json",
              R"({"metadata": {"total_size": 1}, "weight_map": )" + weight_map + "}");
  }

  TempDir dir;
};

TEST_F(Safetensors, DescribesAModel) {
  const Checkpoint model = open({{"a", "F32", {3}}, {"b.weight", "BF16", {2, 3, 5}}});
  EXPECT_EQ(model.container(), Container::kSafetensors);
  EXPECT_EQ(model.path(), dir.path());
  EXPECT_EQ(model.config_path(), dir.path() / "config.json");
  EXPECT_EQ(model.config().at("model_type"), "llama");
  EXPECT_TRUE(model.contains("b.weight"));
  EXPECT_FALSE(model.contains("b"));
  EXPECT_ERROR(model.matrix("c.weight"), "tensor 'c.weight' is missing");

  const StoredMatrix matrix = model.matrix("b.weight");
  EXPECT_EQ(matrix.format, (MatrixFormat{Encoding::kBf16, 6, 5}));
  EXPECT_EQ(matrix.bytes(), 60);
  EXPECT_EQ(matrix.codes.end(), model.files()[0]->size());
}

TEST_F(Safetensors, TellsThousandsOfTensorsApart) {
  std::vector<Entry> entries(4096);
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i] = {fmt::format("w{}", i), "F16", {1 + i % 97}};
  }
  const Checkpoint model = open(entries);
  for (const Entry& entry : entries) {
    ASSERT_EQ(model.matrix(entry.name).format.cols, entry.shape[0]);
    ASSERT_FALSE(model.contains(entry.name + "x"));
  }
}

TEST_F(Safetensors, FindsSiblingsInOtherShards) {
  dir.write("a.safetensors", safetensors({{"x.weight", "F8_E4M3", {130, 300}}}));
  dir.write("b.safetensors", safetensors({{"x.weight_scale_inv", "BF16", {2, 3}}}));
  dir.write("unlisted.safetensors", "never opened");
  write_index(R"({"x.weight": "a.safetensors", "x.weight_scale_inv": "b.safetensors"})");
  const Checkpoint model = open();
  const StoredMatrix matrix = model.matrix("x.weight");
  EXPECT_EQ(matrix.format.grid, (ScaleGrid{Encoding::kBf16, 128, 128}));
  EXPECT_EQ(matrix.scales.file->path().filename(), "b.safetensors");
}

TEST_F(Safetensors, TheIndexChoosesBetweenCopies) {
  dir.write("a.safetensors", safetensors({{"x", "F32", {1}}, {"y", "F32", {1}}}));
  dir.write("b.safetensors", safetensors({{"x", "F32", {2}}, {"y", "F32", {2}}}));
  write_index(R"({"x": "a.safetensors", "y": "b.safetensors"})");
  EXPECT_EQ(open().matrix("x").format.cols, 1);
  EXPECT_EQ(open().matrix("y").format.cols, 2);
}

TEST_F(Safetensors, IgnoresAStaleIndexBesideAWholeModel) {
  write_index(R"({"x": "model-00001-of-00002.safetensors"})");
  EXPECT_TRUE(open({{"x", "F32", {1}}}).contains("x"));
}

TEST_F(Safetensors, ReadsJsonSavedOnWindows) {
  dir.write("config.json", "\xEF\xBB\xBF{\r\n\"a\": 1}\r\n");
  dir.write("model.safetensors.index.json",
            "\xEF\xBB\xBF{\r\n\"weight_map\": {\"x\": \"model.safetensors\"}}\r\n");
  EXPECT_EQ(open({{"x", "F32", {1}}}).config().at("a"), 1);
}

TEST_F(Safetensors, NamesWhatIsWrongWithShards) {
  const std::string shard = "model-00001-of-00002.safetensors";
  const std::string whole = safetensors({{"x", "F32", {8}}});
  dir.write(shard, whole);
  EXPECT_ERROR(open(), "model.safetensors.index.json: missing");
  write_index(R"({"y": "model-00002-of-00002.safetensors"})");
  EXPECT_ERROR(open(), "model-00002-of-00002.safetensors: this part of the model is missing");

  write_index(R"({"x": ")" + shard + "\"}");
  for (size_t size = 0; size < whole.size(); ++size) {
    dir.write(shard, whole.substr(0, size));
    EXPECT_ERROR(open(), shard + ": cut short");
  }
  dir.write(shard, kLfsPointer);
  EXPECT_ERROR(open(), shard + ": a Git LFS pointer");
}

TEST_F(Safetensors, RefusesABadIndex) {
  for (const char* weight_map : {"{}", "[]", "3", R"({"x": 3})", R"({"x": ["a"]})", "{"}) {
    write_index(weight_map);
    EXPECT_ERROR(open(), "index.json: not JSON with a \"weight_map\"");
  }
  for (const std::string name : {"../a.safetensors", "/a.safetensors", "a/../../b", "", "a\\n"}) {
    write_index(R"({"x": ")" + name + "\"}");
    EXPECT_ERROR(open(), "outside the model's folder");
  }
  dir.write("model.safetensors.index.json", kLfsPointer);
  EXPECT_ERROR(open(), "index.json: a Git LFS pointer");
}

TEST_F(Safetensors, RefusesAbsurdHeaders) {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return fmt::format(R"({{"x":{{"dtype":"F32","shape":{},"data_offsets":{}}}}})", shape, offsets);
  };
  EXPECT_ERROR(open_header(tensor("[3]", "[0,8]")), "does not fit its shape");
  EXPECT_ERROR(open_header(tensor("[4294967296,4294967296]", "[0,0]")), "impossibly large");
  EXPECT_ERROR(open_header(tensor("[-1]", "[0,4]")), "is malformed");
  EXPECT_ERROR(open_header(tensor("[1e30]", "[0,4]")), "is malformed");
  EXPECT_ERROR(open_header(tensor("[[1]]", "[0,4]")), "is malformed");
  EXPECT_ERROR(open_header(tensor(fmt::format("{}", std::vector(99, 1)), "[0,4]")), "too many");
  EXPECT_ERROR(open_header(tensor("[1]", "[4,0]")), "impossible offsets");
  EXPECT_ERROR(open_header(tensor("[1]", "[18446744073709551611,18446744073709551615]")),
               "impossible offsets");
  EXPECT_ERROR(open_header(tensor("[1]", "[4]")), "lacks its dtype or offsets");
  EXPECT_ERROR(open_header(R"({"x": 1})"), "is malformed");
  EXPECT_ERROR(open_header("[]"), "not a JSON table");
  EXPECT_ERROR(open_header(R"({"x":)" + std::string(100000, '[')), "not a JSON table");
  EXPECT_ERROR(open({{"x", "F32", {1}}, {"x", "F32", {1}}}), "appears twice");
  EXPECT_ERROR(open({{"x", "F32", {4, 0}}}).matrix("x"), "a dimension of zero");
  dir.write("model.safetensors", u64(kHuge));
  EXPECT_ERROR(open(), "model.safetensors: damaged header");
}

TEST_F(Safetensors, SurvivesAnyDamagedByte) {
  expect_damage_is_survived(dir, "model.safetensors",
                            safetensors({{"w", "F8_E4M3", {2, 2}}, {"w_scale", "F32", {}}}));
}

TEST_F(Safetensors, RefusesAnEncodingOnlyWhenAskedForIt) {
  const std::vector<std::pair<std::string, std::vector<Entry>>> cases = {
      {"F8_E5M2", {{"x.weight", "F8_E5M2", {4}}}},
      {"an unknown dtype", {{"x.weight", "F3", {4}}}},
      {"GPTQ or AWQ", {{"x.qweight", "I32", {4}}, {"x.scales", "F16", {4}}}},
      {"bitsandbytes", {{"x.weight", "U8", {8, 1}}, {"x.weight.absmax", "F32", {1}}}},
      {"MLX", {{"x.weight", "U32", {8, 1}}, {"x.scales", "F16", {1}}}},
      {"GPTQ)", {{"x.qweight", "I32", {4}}, {"x.g_idx", "I32", {4}}}},
      {"packed integers, where",
       {{"x.weight_packed", "I32", {8, 1}}, {"x.weight_scale", "F16", {8, 1}}}},
      {"compressed-tensors with zero",
       {{"x.weight_packed", "I32", {8, 1}}, {"x.weight_zero_point", "I32", {1, 1}}}},
      {"compressed-tensors with activation",
       {{"x.weight_packed", "I32", {8, 1}}, {"x.weight_g_idx", "I32", {8}}}},
      {"compressed-tensors' W8A8", {{"x.weight", "I8", {8, 4}}, {"x.weight_scale", "F16", {8, 1}}}},
      {"U8 without", {{"x.weight_packed", "U8", {2, 16}}, {"x.weight_scale", "F16", {2, 1}}}},
      {"FP8 with no", {{"x.weight", "F8_E4M3", {8, 8}}}},
      {"FP8 with scales in U8", {{"x.weight", "F8_E4M3", {8, 8}}, {"x.weight_scale", "U8", {}}}},
      {"I8 with scales in F32", {{"x.weight", "I8", {2, 16}}, {"x.scale", "F32", {2, 1}}}},
      {"F8_E8M0", {{"x.weight", "F8_E8M0", {8}}}},
      {"flattened integers, where", {{"x.weight", "U8", {8}}, {"x.weight.qs", "F32", {1}}}},
      {"stacked FP8", {{"x.weight", "F8_E4M3", {2, 200, 8}}, {"x.weight_scale", "F32", {2, 2, 1}}}},
  };
  for (const auto& [encoding, entries] : cases) {
    const Checkpoint model = open(entries);
    EXPECT_TRUE(model.contains("x.weight"));
    EXPECT_ERROR(model.matrix("x.weight"), "unsupported encoding (" + encoding);
  }
}

TEST_F(Safetensors, RefusesScalesOfTheWrongShape) {
  EXPECT_ERROR(open({{"w", "F8_E4M3", {256, 384}}, {"w_scale_inv", "F32", {3, 2}}}).matrix("w"),
               "scales of shape [3, 2]");
  const auto nvfp4 = [&](size_t row_bytes, size_t blocks, size_t globals) {
    open({{"w", "U8", {4, row_bytes}},
          {"w_scale", "F8_E4M3", {4, blocks}},
          {"w_scale_2", "F32", {globals}}})
        .matrix("w");
  };
  EXPECT_NO_THROW(nvfp4(16, 2, 1));
  EXPECT_ERROR(nvfp4(16, 1, 1), "scales of shape [4, 1] where NVFP4 needs [4, 2]");
  EXPECT_ERROR(nvfp4(16, 2, 2), "needs one F32");
  EXPECT_ERROR(nvfp4(17, 2, 1), "mid-block");
  EXPECT_ERROR(open({{"w", "I8", {4, 32}}, {"w.scale", "F8_E8M0", {4, 4}}}).matrix("w"),
               "scales of shape [4, 4] where FP4 needs [4, 2]");
}

TEST_F(Safetensors, TellsAFlattenedMatrixByItsLengths) {
  constexpr size_t kRows = 10;
  constexpr size_t kCols = 768;
  const auto format = [&](size_t row_bytes, size_t scales, size_t rows) {
    return open({{"w", "U8", {kRows * row_bytes}}, {"w.qs", "F32", {scales}}})
        .matrix("w", rows, kCols)
        .format;
  };
  const auto expected = [](Encoding encoding, size_t group) {
    return MatrixFormat{encoding, kRows, kCols, {Encoding::kF32, 1, group}};
  };
  for (const size_t rows : {kRows, size_t{0}}) {
    EXPECT_EQ(format(768, 10, rows), expected(Encoding::kInt8, kCols));
    EXPECT_EQ(format(384, 10, rows), expected(Encoding::kInt4, kCols));
    EXPECT_EQ(format(384, 60, rows), expected(Encoding::kInt4, 128));
    EXPECT_EQ(format(384, 120, rows), expected(Encoding::kInt4, 64));
    EXPECT_ERROR(format(192, 10, rows), "unsupported encoding (colibri's int2)");
    EXPECT_ERROR(format(288, 120, rows), "unsupported encoding (colibri's int3)");
    EXPECT_ERROR(format(294, 1, rows), "unsupported encoding (colibri's E8 lattice)");
    EXPECT_ERROR(format(384, 240, rows), "has 3840 bytes and 240 scales");
    EXPECT_ERROR(format(383, 0, rows), "has 3830 bytes and 0 scales");
  }
  EXPECT_ERROR(format(768, 6, kRows), "unsupported encoding (colibri's FP8)");
  EXPECT_ERROR(format(384, 10, kRows + 1), "the shape that the model's settings call for");
}

TEST_F(Safetensors, OpensNumberedOutputsWithoutAnIndex) {
  dir.write("out-00001.safetensors", safetensors({{"y", "U8", {2, 3}}}));
  dir.write("out-00000.safetensors", safetensors({{"x", "F32", {1}}}));
  dir.write("out-mtp-00000.safetensors", safetensors({{"z", "BF16", {}}}));
  dir.write("other.safetensors", "never opened");
  const Checkpoint model = open();
  std::vector<std::string> listed;
  for (const auto& [name, tensor] : model.tensors().entries()) {
    listed.push_back(
        fmt::format("{} {} {} {}", name, tensor.type->name, tensor.rank, tensor.bytes.size));
  }
  EXPECT_THAT(listed, testing::ElementsAre("x F32 1 4", "y U8 2 6", "z BF16 0 2"));

  dir.write("out-00002.safetensors", safetensors({{"x", "F32", {1}}}));
  EXPECT_ERROR(open(), "tensor \"x\" is in several files");
}

TEST_F(Safetensors, NamesMissingNumberedOutputs) {
  const auto write = [&](const std::string& stem) {
    dir.write(stem + ".safetensors", safetensors({{stem, "F32", {1}}}));
  };
  write("out-00002");
  EXPECT_ERROR(open(),
               "out-00000.safetensors: this part of the model is missing, along with "
               "out-00001.safetensors; download them");
  write("out-00000");
  write("out-00001");
  EXPECT_ERROR(open().matrix("x"), "if the model has out-00003.safetensors and later shards");
  write("out-mtp-00001");
  EXPECT_ERROR(open(), "out-mtp-00000.safetensors: this part of the model is missing; download it");
  write("out-00140");
  EXPECT_ERROR(open(), "out-00010.safetensors and 130 more; download them");
}

TEST_F(Safetensors, SlicesOnlyWhereScalesAllow) {
  const Checkpoint model = open({{"w", "F8_E4M3", {400, 200}}, {"w_scale_inv", "F32", {4, 2}}});
  const StoredMatrix whole = model.matrix("w");
  const StoredMatrix slice = whole.slice_rows(128, 130);
  EXPECT_EQ(slice.codes.offset - whole.codes.offset, 128 * 200);
  EXPECT_EQ(slice.codes.size, 130 * 200);
  EXPECT_EQ(slice.scales.offset - whole.scales.offset, 8);
  EXPECT_EQ(slice.scales.size, 16);
  EXPECT_EQ(whole.slice_rows(200, 56).scales.size, 8);
  EXPECT_ERROR(whole.slice_rows(200, 57), "inside a block of 128 rows");
  EXPECT_THROW(whole.slice_rows(399, 2), std::logic_error);
}

TEST(Folder, SaysWhatItLacks) {
  const TempDir dir;
  EXPECT_ERROR(Checkpoint{dir.path() / "absent"}, "absent: no such file or folder");
  EXPECT_ERROR(Checkpoint{dir.path()}, "holds no .safetensors or .gguf model");
  dir.write("pytorch_model.bin", "");
  EXPECT_ERROR(Checkpoint{dir.path()}, "PyTorch's format");
  const fs::path weights = dir.write("model.safetensors", safetensors({}));
  EXPECT_ERROR(Checkpoint{dir.path()}, "config.json: missing");
  EXPECT_ERROR(Checkpoint{weights}, "the folder of a safetensors model");
  dir.write("config.json", "[]");
  EXPECT_ERROR(Checkpoint{dir.path()}, "config.json: not a JSON object");
}

constexpr uint32_t kU32Value = 4;
constexpr uint32_t kArrayValue = 9;

std::string count_key(const std::string& key, uint32_t value) {
  return sized(key) + u32(kU32Value) + u32(value);
}

std::string description(const std::string& name, const std::vector<uint64_t>& dimensions = {8},
                        uint32_t type = 0, uint64_t offset = 0) {
  std::string bytes = sized(name) + u32(dimensions.size());
  for (const uint64_t dimension : dimensions) bytes += u64(dimension);
  return bytes + u32(type) + u64(offset);
}

// Has 32 bytes of data.
std::string gguf(const std::vector<std::string>& keys, const std::vector<std::string>& tensors,
                 uint32_t version = 3) {
  std::string file = fmt::format("GGUF{}{}{}{}{}", u32(version), u64(tensors.size()),
                                 u64(keys.size()), fmt::join(keys, ""), fmt::join(tensors, ""));
  file.resize(round_up(file.size(), 32) + 32);
  return file;
}

class Gguf : public testing::Test {
 protected:
  Checkpoint open(std::string_view file) const { return Checkpoint(dir.write("m.gguf", file)); }
  fs::path write_part(uint32_t number, const std::vector<std::string>& tensors) const {
    const std::vector<std::string> keys = {count_key("split.no", number - 1),
                                           count_key("split.count", 2),
                                           count_key("split.tensors.count", 1)};
    return dir.write(fmt::format("m-{:05}-of-00002.gguf", number), gguf(keys, tensors));
  }

  TempDir dir;
};

TEST_F(Gguf, ReadsVersionsTwoAndThree) {
  for (const uint32_t version : {2, 3}) {
    const Checkpoint model = open(gguf({count_key("a.b", 7)}, {description("w", {4, 2})}, version));
    EXPECT_EQ(model.container(), Container::kGguf);
    EXPECT_EQ(model.config().at("a.b"), 7);
    EXPECT_EQ(model.matrix("w").format, (MatrixFormat{Encoding::kF32, 2, 4}));
  }
  EXPECT_ERROR(open(gguf({}, {}, 1)), "GGUF version 1 is not supported");
  EXPECT_ERROR(open(gguf({}, {}, 3U << 24)), "little-endian");
}

TEST_F(Gguf, ChecksThePartsOfASplit) {
  const fs::path second = write_part(2, {description("w")});
  EXPECT_ERROR(Checkpoint{second}, "m-00001-of-00002.gguf: this part of the model is missing");
  const fs::path first = write_part(1, {});
  EXPECT_EQ(Checkpoint(second).path(), first);
  EXPECT_EQ(Checkpoint(first).files().size(), 2);
  EXPECT_ERROR(open(read_file(first)), "under the wrong name");
  write_part(1, {description("extra")});
  EXPECT_ERROR(Checkpoint{first}, "come from different models");
}

TEST_F(Gguf, FindsTheOneModelInAFolder) {
  dir.write("mmproj-F16.gguf", "");
  dir.write("._a.gguf", "");
  for (const std::string kind : {"mtp", "dflash", "dspark", "eagle3"}) {
    dir.write(kind + "-a.gguf", "");
  }
  EXPECT_ERROR(Checkpoint{dir.path()}, "-a.gguf only drafts tokens for a model");
  const fs::path model = dir.write("a.gguf", gguf({}, {}));
  EXPECT_EQ(Checkpoint(dir.path()).path(), model);
  write_part(2, {});
  EXPECT_ERROR(Checkpoint{dir.path()}, "name one of a.gguf, m-00001-of-00002.gguf");
}

TEST_F(Gguf, RefusesWhatIsNotAWholeFile) {
  const std::string whole = gguf({count_key("a", 1)}, {description("w")});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(open(whole.substr(0, size)), "m.gguf: cut short");
  }
  EXPECT_ERROR(open(kLfsPointer), "a Git LFS pointer");
  EXPECT_ERROR(open("<!DOCTYPE html>"), "not a GGUF file");
}

TEST_F(Gguf, RefusesAbsurdMetadata) {
  EXPECT_ERROR(open("GGUF" + u32(3) + u64(0) + u64(kHuge)), "metadata keys");
  EXPECT_ERROR(open(gguf({u64(UINT64_MAX)}, {})), "impossibly long");
  EXPECT_ERROR(open(gguf({sized("a") + u32(13)}, {})), "unknown type 13");
  EXPECT_ERROR(open(gguf({count_key("a", 1), count_key("a", 1)}, {})), "appears twice");
  std::string array = sized("a") + u32(kArrayValue);
  EXPECT_ERROR(open(gguf({array + u32(kU32Value) + u64(kHuge)}, {})), "values in an array");
  for (int depth = 0; depth < 1000; ++depth) array += u32(kArrayValue) + u64(1);
  EXPECT_ERROR(open(gguf({array}, {})), "nest too deeply");
  for (const uint32_t alignment : {0, 24}) {
    EXPECT_ERROR(open(gguf({count_key("general.alignment", alignment)}, {})), "general.alignment");
  }
}

TEST_F(Gguf, RefusesAbsurdTensors) {
  EXPECT_ERROR(open("GGUF" + u32(3) + u64(kHuge) + u64(0)), "tensors");
  EXPECT_ERROR(open(gguf({}, {description("w", {1, 1, 1, 1, 1})})), "too many dimensions");
  EXPECT_ERROR(open(gguf({}, {description("w", {kHuge, 4})})), "impossibly large");
  EXPECT_ERROR(open(gguf({}, {description("w", {33}, 8)})), "mid-block");
  EXPECT_ERROR(open(gguf({}, {description("w", {32}, 8), description("x", {8}, 0, 32)})),
               "is not laid out as llama.cpp's Q8_0 (its bytes run into the next tensor's); use");
  EXPECT_ERROR(open(gguf({}, {description("w", {8}, 999)})),
               "unsupported encoding (ggml type 999)");
  EXPECT_ERROR(open(gguf({}, {description("w", {8}, 144)})).matrix("w"), "ik_llama.cpp's IQ4_KS");
  EXPECT_ERROR(open(gguf({}, {description("w", {1}, 0, 4)})), "is not aligned");
  EXPECT_ERROR(open(gguf({}, {description("w", {8}, 0, UINT64_MAX - 31)})), "impossible offset");
  EXPECT_ERROR(open(gguf({}, {description("w"), description("w")})), "appears twice");
  EXPECT_ERROR(open(gguf({}, {description("w", {0, 8})})).matrix("w"), "a dimension of zero");
}

TEST_F(Gguf, SurvivesAnyDamagedByte) {
  expect_damage_is_survived(dir, "m.gguf",
                            gguf({count_key("general.alignment", 32)}, {description("w", {4, 2})}));
}

}  // namespace
}  // namespace spillway
