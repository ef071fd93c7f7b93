#include "bench/synth/storage.h"

#include <string_view>

#include "base/arithmetic.h"
#include "bench/synth/random_blocks.h"

namespace spillway::synth {
namespace {

constexpr size_t kFp8Block = 128;
// Quantisers use most of FP8's range.
constexpr Distribution kFp8Codes{0, 64};
constexpr Distribution kNvfp4Scales{160, 20};
constexpr Distribution kInputScale{0.02F, 0};

Distribution around(float scale) { return {scale, scale / 16}; }

}  // namespace

void add_matrix(std::vector<RandomTensor>& tensors, const std::string& module,
                const std::vector<size_t>& shape, Storage storage, float deviation,
                Holes hole_from) {
  using enum Encoding;
  const auto add = [&](const char* leaf, const std::vector<size_t>& sizes, Encoding encoding,
                       Distribution values) {
    tensors.push_back({module + leaf, sizes, encoding, values, hole_from});
  };
  if (storage.encoding == kNvfp4) {
    add(".weight", shape, kNvfp4, kFp4Codes);
    add(".weight_scale", {shape[0], shape[1] / formats::Nvfp4::kBlockValues}, kFp8, kNvfp4Scales);
    add(".weight_scale_2", {}, kF32, around(deviation / kFp4Codes.deviation / kNvfp4Scales.mean));
    add(".input_scale", {}, kF32, kInputScale);
  } else if (storage.encoding == kFp4) {
    add(".weight", shape, kFp4, kFp4Codes);
    add(".scale", {shape[0], shape[1] / formats::Fp4::kBlockValues}, kUe8m0,
        {deviation / kFp4Codes.deviation});
  } else if (storage.encoding == kInt4 || storage.encoding == kInt8) {
    const Distribution codes = storage.encoding == kInt4 ? kInt4Codes : kInt8Codes;
    add(".weight", {shape[0] * shape[1]}, storage.encoding, codes);
    add(".weight.qs", {shape[0] * ceil_div(shape[1], storage.group.value_or(shape[1]))}, kF32,
        around(deviation / codes.deviation));
  } else if (storage.block_scales) {
    add(".weight", shape, kFp8, kFp8Codes);
    add(storage.block_scales == kUe8m0 ? ".scale" : ".weight_scale_inv",
        {ceil_div(shape[0], kFp8Block), ceil_div(shape[1], kFp8Block)}, *storage.block_scales,
        around(deviation / kFp8Codes.deviation));
  } else if (storage.encoding == kFp8) {
    add(".weight", shape, kFp8, kFp8Codes);
    add(".weight_scale", {}, kF32, around(deviation / kFp8Codes.deviation));
    add(".input_scale", {}, kF32, kInputScale);
  } else {
    add(".weight", shape, storage.encoding, {0, deviation});
  }
}

Json block_fp8_config() {
  return {{"quant_method", "fp8"},
          {"fmt", "e4m3"},
          {"activation_scheme", "dynamic"},
          {"weight_block_size", {kFp8Block, kFp8Block}}};
}

Json quantization_config(std::span<const RandomTensor> tensors) {
  bool in_blocks = false;
  std::vector<std::string_view> plain;
  nlohmann::json quantized;
  for (const RandomTensor& tensor : tensors) {
    in_blocks |= tensor.name.ends_with("_scale_inv");
    if (!tensor.name.ends_with(".weight") || tensor.shape.size() != 2) continue;
    // One entry covers all of a layer's experts.
    constexpr std::string_view kExperts = ".experts";
    const size_t experts = tensor.name.find(kExperts);
    const std::string_view module(tensor.name.data(), experts == std::string::npos
                                                          ? tensor.name.rfind('.')
                                                          : experts + kExperts.size());
    if (tensor.encoding == Encoding::kNvfp4) {
      quantized[module] = {{"quant_algo", "W4A16_NVFP4"}, {"group_size", 16}};
    } else if (tensor.encoding == Encoding::kFp8) {
      quantized[module] = {{"quant_algo", "FP8"}};
    } else {
      plain.push_back(module);
    }
  }
  if (quantized.empty()) return nullptr;
  if (in_blocks) {
    Json config = block_fp8_config();
    config["modules_to_not_convert"] = plain;
    return config;
  }
  return {{"quant_method", "modelopt"},
          {"quant_algo", "MIXED_PRECISION"},
          {"quantized_layers", quantized}};
}

}  // namespace spillway::synth
