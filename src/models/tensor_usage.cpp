#include "models/tensor_usage.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "checkpoint/tensor_table.h"

namespace spillway {
namespace {

// How the names of spare tensors start, below any "model." and "language_model.".
constexpr auto kSpareStarts = std::to_array<std::string_view>({
    // Vision towers and their projectors. Ollama's GGUFs have the last two.
    "visual.",
    "vision.",
    "vision_",
    "image_",
    "aligner.",
    "mm_projector.",
    "multi_modal_projector.",
    "v.",
    "mm.",
    // Draft heads, which never change an answer.
    "mtp.",
    kPaddingPrefix,
});

constexpr auto kSpareEnds = std::to_array<std::string_view>({
    // For engines that round activations or the KV cache to a calibrated range.
    ".input_scale",
    ".input_global_scale",
    ".input_scale_ub",
    ".input_zero_point",
    ".activation_scale",
    "_activation_scale",
    ".output_scale",
    ".prob_output_scale",
    ".output_zero_point",
    ".q_scale",
    ".k_scale",
    ".v_scale",
    ".kv_scale",
    // What the config says too.
    ".weight_shape",
    ".rotary_emb.inv_freq",
    ".rotary_emb.cos_cached",
    ".rotary_emb.sin_cached",
    // A router's bias for the tokens of an image.
    ".gate.bias_vl",
    ".exp_probs_b_vl.bias",
});

std::string_view without_wrappers(std::string_view name) {
  for (const std::string_view wrapper : {"model.", "language_model."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  return name;
}

}  // namespace

void TensorUsage::add(const ByteRange& range) {
  if (range.size > 0) starts_.emplace_back(range.file, range.offset);
}

void TensorUsage::merge(const TensorUsage& other) {
  starts_.insert(starts_.end(), other.starts_.begin(), other.starts_.end());
  spare_prefixes_.insert(spare_prefixes_.end(), other.spare_prefixes_.begin(),
                         other.spare_prefixes_.end());
}

bool TensorUsage::is_spare(std::string_view name) const {
  const std::string_view inner = without_wrappers(name);
  return std::ranges::any_of(kSpareEnds, [&](auto end) { return name.ends_with(end); }) ||
         std::ranges::any_of(kSpareStarts, [&](auto start) { return inner.starts_with(start); }) ||
         std::ranges::any_of(spare_prefixes_,
                             [&](const std::string& prefix) { return name.starts_with(prefix); });
}

void TensorUsage::check_complete(const Checkpoint& checkpoint) {
  std::ranges::sort(starts_);
  const TensorTable::Entry* first = nullptr;
  size_t count = 0;
  for (const TensorTable::Entry& entry : checkpoint.tensors().entries()) {
    const ByteRange& bytes = entry.tensor.bytes;
    if (bytes.size == 0 ||
        std::ranges::binary_search(starts_, std::pair(bytes.file, bytes.offset)) ||
        is_spare(entry.name)) {
      continue;
    }
    if (count++ == 0) first = &entry;
  }
  if (first == nullptr) return;
  throw Error(
      "{}: no layer reads tensor {:.200?}{}, so the answers could be wrong; check that the "
      "settings belong to these weights, or use another release of the model",
      first->tensor.bytes.file->path().string(), first->name,
      count > 1 ? fmt::format(" or {} more", count - 1) : "");
}

}  // namespace spillway
