#include "checkpoint/ggml_types.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace spillway {
namespace {

struct GgmlType {
  uint32_t id;
  TensorType type;
};

// Those that are no Encoding, as the two projects' ggml.h number them.
// clang-format off
constexpr auto kOtherTypes = std::to_array<GgmlType>({
    {9, {"Q8_1", 32, 36}}, {15, {"Q8_K", 256, 292}},
    {24, {"I8", 1, 1}}, {25, {"I16", 1, 2}}, {26, {"I32", 1, 4}}, {27, {"I64", 1, 8}},
    {28, {"F64", 1, 8}},
    {133, {"ik_llama.cpp's Q6_0"}}, {134, {"ik_llama.cpp's IQ1_BN"}},
    {135, {"ik_llama.cpp's IQ2_BN"}}, {137, {"ik_llama.cpp's IQ2_K"}},
    {138, {"ik_llama.cpp's IQ3_K"}}, {139, {"ik_llama.cpp's IQ4_K"}},
    {140, {"ik_llama.cpp's IQ5_K"}}, {141, {"ik_llama.cpp's IQ6_K"}},
    {142, {"ik_llama.cpp's PQ2_0"}}, {143, {"ik_llama.cpp's PTQ1_0"}},
    {144, {"ik_llama.cpp's IQ4_KS"}}, {145, {"ik_llama.cpp's IQ2_KS"}},
    {146, {"ik_llama.cpp's IQ4_KSS"}}, {151, {"ik_llama.cpp's Q8_KV"}},
    {152, {"ik_llama.cpp's IQ5_KS"}}, {153, {"ik_llama.cpp's IQ2_KT"}},
    {154, {"ik_llama.cpp's IQ3_KT"}}, {155, {"ik_llama.cpp's IQ4_KT"}},
    {156, {"ik_llama.cpp's IQ3_KS"}}, {157, {"ik_llama.cpp's IQ2_KL"}},
    {158, {"ik_llama.cpp's IQ1_KT"}}, {168, {"ik_llama.cpp's NVFP4_KS"}},
    {202, {"ik_llama.cpp's Q4_0_R8"}}, {206, {"ik_llama.cpp's Q5_0_R4"}},
    {208, {"ik_llama.cpp's Q8_0_R8"}}, {210, {"ik_llama.cpp's Q2_K_R4"}},
    {211, {"ik_llama.cpp's Q3_K_R4"}}, {212, {"ik_llama.cpp's Q4_K_R4"}},
    {213, {"ik_llama.cpp's Q5_K_R4"}}, {214, {"ik_llama.cpp's Q6_K_R4"}},
    {216, {"ik_llama.cpp's IQ2_XXS_R4"}}, {217, {"ik_llama.cpp's IQ2_XS_R4"}},
    {218, {"ik_llama.cpp's IQ3_XXS_R4"}}, {219, {"ik_llama.cpp's IQ1_S_R4"}},
    {220, {"ik_llama.cpp's IQ4_NL_R4"}}, {221, {"ik_llama.cpp's IQ3_S_R4"}},
    {222, {"ik_llama.cpp's IQ2_S_R4"}}, {223, {"ik_llama.cpp's IQ4_XS_R8"}},
    {229, {"ik_llama.cpp's IQ1_M_R4"}}, {230, {"ik_llama.cpp's BF16_R16"}},
    {233, {"ik_llama.cpp's Q6_0_R4"}}, {335, {"ik_llama.cpp's IQ2_BN_R4"}},
    {337, {"ik_llama.cpp's IQ2_K_R4"}}, {338, {"ik_llama.cpp's IQ3_K_R4"}},
    {339, {"ik_llama.cpp's IQ4_K_R4"}}, {340, {"ik_llama.cpp's IQ5_K_R4"}},
    {344, {"ik_llama.cpp's IQ4_KS_R4"}}, {345, {"ik_llama.cpp's IQ4_KS_R16"}},
    {346, {"ik_llama.cpp's IQ3_KS_R16"}}, {347, {"ik_llama.cpp's IQ5_KS_R16"}},
    {352, {"ik_llama.cpp's IQ5_KS_R4"}}, {353, {"ik_llama.cpp's MXFP4_R8"}},
    {354, {"ik_llama.cpp's Q2_0_R8"}}, {397, {"ik_llama.cpp's Q8_K_R16"}},
    {398, {"ik_llama.cpp's Q8_KV_R8"}}, {399, {"ik_llama.cpp's Q8_K_R8"}},
});
// clang-format on

constexpr std::optional<uint32_t> id_of(Encoding encoding) {
  return visit_weight_encoding(encoding, []<typename Format>(Format) -> std::optional<uint32_t> {
    if constexpr (requires { Format::kGgmlType; }) return Format::kGgmlType;
    return std::nullopt;
  });
}

// By Encoding.
constexpr auto kEncodedTypes = [] {
  std::array<TensorType, kEncodingCount> types{};
  for (size_t i = 0; i < types.size(); ++i) {
    const auto encoding = static_cast<Encoding>(i);
    types[i] = supported_type(info(encoding).name, encoding);
  }
  return types;
}();

}  // namespace

const TensorType* find_ggml_type(uint32_t id) {
  for (size_t i = 0; i < kEncodingCount; ++i) {
    if (id_of(static_cast<Encoding>(i)) == id) return &kEncodedTypes[i];
  }
  const auto* found = std::ranges::find(kOtherTypes, id, &GgmlType::id);
  return found == kOtherTypes.end() ? nullptr : &found->type;
}

uint32_t ggml_type_id(Encoding encoding) {
  const std::optional<uint32_t> id = id_of(encoding);
  require(id.has_value(), "ggml has the encoding");
  return id.value_or(0);
}

bool is_ggml_encoding(const TensorType& type) {
  return type.encoding && &type == &kEncodedTypes[static_cast<size_t>(*type.encoding)];
}

}  // namespace spillway
