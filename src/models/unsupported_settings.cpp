#include "models/unsupported_settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>

#include "base/error.h"
#include "checkpoint/find_matrix.h"

namespace spillway {
namespace {

// These store matrices whose encoding find_matrix tells from the tensors themselves.
constexpr auto kMethods = std::to_array<std::string_view>(
    {"fp8", "fbgemm_fp8", "mxfp4", "mxfp8", "nvfp4", "quark", "compressed-tensors"});
constexpr auto kCompressedFormats = std::to_array<std::string_view>(
    {"dense", "float-quantized", "naive-quantized", "pack-quantized", "nvfp4-pack-quantized",
     "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"});
// The methods that are known by another spelling than their quant_method.
constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"aqlm", "AQLM"},
    {"auto-round", "AutoRound"},
    {"awq", "AWQ"},
    {"exl2", "EXL2"},
    {"exl3", "EXL3"},
    {"gptq", "GPTQ"},
    {"hqq", "HQQ"},
});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Null if `value` is no object, or lacks the key.
const Json& member(const Json& value, const char* key) {
  static const Json absent;
  const auto found = value.find(key);
  return found == value.end() ? absent : *found;
}

void check_method(const Config& config, const std::string& method) {
  if (method.empty() || method.starts_with("modelopt") || is_among(kMethods, method)) return;
  const auto* const known = std::ranges::find(kSpellings, method, [](auto& s) { return s.first; });
  config.refuse(fmt::format("{} quantisation (quant_method '{}')",
                            known == kSpellings.end() ? method : known->second, method),
                kUseSupportedEncoding);
}

void check_format(const Config& config, const Json& format) {
  if (format.is_string() && !is_among(kCompressedFormats, format.get<std::string>())) {
    config.refuse(fmt::format("compressed-tensors' format '{}'", format.get<std::string>()),
                  kUseSupportedEncoding);
  }
}

void check_formats(const Config& config, const Json& quantization) {
  check_format(config, member(quantization, "format"));
  for (const Json& group : member(quantization, "config_groups")) {
    check_format(config, member(group, "format"));
  }
}

// One that was multiplied into the weights on both sides leaves nothing to do at run time.
bool is_folded_into_weights(const Json& transform) {
  const Json& uses = member(transform, "apply");
  return uses.is_array() && std::ranges::all_of(uses, [](const Json& use) {
           const Json& location = member(use, "location");
           return location == "weight_input" || location == "weight_output";
         });
}

void check_transforms(const Config& config, const Json& quantization) {
  for (const char* key : {"transform_config", "transforms_config"}) {
    const Json& transforms = member(quantization, key);
    const Json& groups = member(transforms, "config_groups");
    if (transforms.empty() ||
        (groups.is_object() && std::ranges::all_of(groups, is_folded_into_weights))) {
      continue;
    }
    config.refuse(fmt::format("a transform of the activations ({})", key),
                  "use a release of the model without one");
  }
}

void check_sparsity(const Config& config, const Json& quantization) {
  const Json& format = member(member(quantization, "sparsity_config"), "format");
  if (!format.is_null() && format != "dense") {
    config.refuse("sparse storage of the weights (sparsity_config)", kUseSupportedEncoding);
  }
  // Pruning shows in the tensors' shapes, which are checked.
  const Json& experts = member(quantization, "moe_sparsity_config");
  if (!experts.empty() && member(experts, "method") != "prune") {
    config.refuse("replacing experts by constants (moe_sparsity_config)");
  }
}

void check_quantization(const Config& config) {
  if (config.has({"quantization/bits", ""}))
    config.refuse("MLX quantisation", kUseSupportedEncoding);
  // The second is where compressed-tensors wrote it at first.
  for (const std::string key : {"quantization_config", "compression_config"}) {
    const Json* quantization = config.find({key, ""});
    if (quantization == nullptr) continue;
    const std::string method = config.text({key + "/quant_method", ""}, "");
    check_method(config, method);
    check_transforms(config, *quantization);
    check_sparsity(config, *quantization);
    if (method == "compressed-tensors") check_formats(config, *quantization);
  }
}

// Such weights expect their inputs to have been through a Hadamard transform.
void check_hadamard(const Config& config) {
  const Checkpoint& checkpoint = config.checkpoint();
  const auto refuse = [&](std::string_view sign) {
    config.refuse(fmt::format("a Hadamard transform of the activations ({})", sign),
                  "use a release of the model without one");
  };
  if (config.is_gguf()) {
    for (const auto& item : checkpoint.config().items()) {
      if (item.key().starts_with("prism.hadamard.")) refuse(item.key());
    }
    return;
  }
  constexpr std::string_view kManifest = "hadamard_packing.json";
  std::error_code absent;
  if (std::filesystem::exists(checkpoint.path() / kManifest, absent)) refuse(kManifest);
}

}  // namespace

void refuse_unsupported_settings(const Config& config) {
  check_quantization(config);
  check_hadamard(config);
  if (!config.flag({"is_causal", "attention.causal"}, true) ||
      config.flag({"use_bidirectional_attention", ""}, false)) {
    config.refuse("non-causal attention", "use a model that generates text from left to right");
  }
  if (const Json* overrides = config.find({"per_layer_config", ""});
      overrides && !overrides->empty()) {
    config.refuse("per_layer_config");
  }
}

}  // namespace spillway
