#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/function_ref.h"
#include "device/operands.h"
#include "device/rounding.h"
#include "device/rows.h"
#include "device/sequence_rows.h"
#include "device/sparse_attention.h"
#include "device/streams.h"

namespace spillway {

// Owns a range of a device's memory.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual uint8_t* data() const = 0;

  float* floats() const { return reinterpret_cast<float*>(data()); }
};

// A device has no room for an allocation. It is still sound, and may have room later.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// What a memory plan needs to know of a device. Device's functions of these names explain them.
struct DeviceTraits {
  size_t overhead_bytes = 0;
  size_t tile_rows = 0;
  size_t allocation_unit = 0;
};

// Where arithmetic happens. Model families are written once, against this.
//
// Operations take effect in the order of their calls and allocate no buffers. Only those that
// write host memory need have finished when they return, but all are done with the host memory that
// they read. On the CPU, what a row gets never depends on the other rows of a call, so neither
// chunking nor batching can change an answer. On a GPU they change only its rounding.
class Device {
 public:
  virtual ~Device() = default;

  // The memory that the device uses for its own work.
  virtual size_t overhead_bytes() const = 0;
  // How many rows of a batch it is best given at a time.
  virtual size_t tile_rows() const = 0;
  // An allocation takes up to the next multiple of this.
  virtual size_t allocation_unit() const = 0;
  DeviceTraits traits() const { return {overhead_bytes(), tile_rows(), allocation_unit()}; }

  // Zeroed by the time that it returns, and aligned for any operation. May throw OutOfMemory.
  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> to) = 0;
  // For a caller that needs only the k highest values, ties included, and any NaN. The
  // others may come as -infinity. `meanwhile` is called once, when no more work will be queued.
  virtual void download_top_k(const float* from, size_t k, std::span<float> to,
                              FunctionRef<void()> meanwhile);
  virtual void copy(const void* from, void* to, size_t bytes) = 0;
  virtual void zero(void* to, size_t bytes) = 0;

  // out = x W^T for each projection. No output may overlap x.
  virtual void linear(Rows x, std::span<const Projection> projections) = 0;
  // A block-diagonal product. The rows of `weights` and the columns of x and `out` each fall into
  // `groups` equal parts. A part of x or `out` may be wider than its product, which uses its start.
  virtual void grouped_linear(Rows x, const Matrix& weights, size_t groups, Rows out) = 0;
  // out = x / sqrt(mean(x^2) + epsilon) * weight. `out` may be x, and `weight` null.
  virtual void rms_norm(Rows x, const float* weight, float epsilon, Rows out) = 0;
  // x = (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias
  virtual void layer_norm(Rows x, const float* weight, const float* bias, float epsilon) = 0;
  virtual void copy_rows(Rows from, Rows to) = 0;
  virtual void clamp(Rows x, float low, float high) = 0;
  // x += factor * y. A y of stride 0 is a bias.
  virtual void add(Rows x, Rows y, float factor) = 0;
  // x *= activation(gates). Gates of width 1 scale whole rows.
  virtual void gate(Rows x, Rows gates, Activation activation) = 0;
  // Applies RoPE to every head of the sequences' rows.
  virtual void rope(Rows x, const Rope& rope, SequenceBatch sequences) = 0;
  // Sylvester's Hadamard transform over sqrt(width). The width is a power of two, up to 1,024.
  virtual void hadamard(Rows x) = 0;
  // Rounds as in training, so a reference device leaves x alone. Rows are whole groups.
  virtual void round(Rows x, const Rounding& rounding) = 0;

  // What attention keeps in each page, in a layout of the device's choice.
  virtual size_t attention_page_bytes(const AttentionShape& shape) const = 0;
  // Stores keys and values in each sequence's pages, then attends to everything up to each row's
  // own position. With no rows of queries it only stores.
  virtual void attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                         SequenceBatch sequences, Rows out) = 0;

  // Of each value of an entry.
  virtual size_t latent_value_bytes() const = 0;
  // Stores rows as the entries from `first` on.
  virtual void store_latent_kv(Rows entries, const LatentKvTable& table, size_t first) = 0;
  // For each row that sees more keys than `chosen` is wide, lists in rising order those with the
  // highest sum over heads of head_weight * relu(query . key). Ties go to the earlier key.
  virtual void index_top_k(Rows queries, Rows head_weights, const LatentKvTable& keys,
                           size_t position, Rows chosen) = 0;
  // Attention of all heads to the same stored entries: the table in each sequence's pages, and the
  // ring in its recurrent state.
  virtual void sparse_attention(Rows queries, const SparseAttention& attention,
                                SequenceBatch sequences, Rows out) = 0;
  // Writes a row of `out` for each block that these tokens complete. `state` starts as zeros.
  virtual void compress(Rows values, Rows scores, const Compression& compression, float* state,
                        size_t position, Rows out) = 0;

  // Turns logits into the weights that the next two take: see streams.h.
  virtual void weigh_streams(Rows weights, const StreamRule& rule) = 0;
  // out = sum over j of pre[j] * stream j
  virtual void merge_streams(Rows streams, Rows weights, Rows out) = 0;
  // stream k = post[k] * y + sum over j of mix[j][k] * stream j
  virtual void spread_streams(Rows y, Rows weights, Rows streams) = 0;

  // x = silu(causal depthwise convolution of x). The state is the last taps - 1 rows of input.
  virtual void convolve(Rows x, const Convolution& convolution, SequenceBatch sequences) = 0;

  virtual size_t delta_rule_state_bytes(const DeltaRuleShape& shape) const = 0;
  // The gated delta rule on L2-normalised queries and keys. The state starts as zeros.
  virtual void delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                          SequenceBatch sequences, Rows out) = 0;

  // Writes top_k routes for each row of logits. Ties go to the lower expert.
  virtual void route(Rows logits, const RouterRule& rule, std::span<Route> routes) = 0;
  // The same. A device that makes the host wait for the routes may first call `meanwhile`, so that
  // it has work queued for the time that the host takes over them.
  virtual void route_meanwhile(Rows logits, const RouterRule& rule, std::span<Route> routes,
                               FunctionRef<void()> /*meanwhile*/) {
    route(logits, rule, routes);
  }
  // Applies each job's expert to the rows of x that its routes name. The experts of one call have
  // the same shape and limit.
  virtual void expert_ffn(Rows x, std::span<const ExpertJob> jobs) = 0;
  // sums[routes[i].row] += routes[i].weight * results[i], in the order of i.
  virtual void combine(Rows results, std::span<const Route> routes, Rows sums) = 0;

  // These compose the operations above, unless a device has a fused kernel.
  // x += factor * y, and then out = rms_norm(x). `out` overlaps neither.
  virtual void add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out);
  // The heads' norms, RoPE, attention and the gates. Every row belongs to a sequence.
  virtual void rope_and_attend(const AttentionShape& shape, const AttentionInputs& inputs,
                               SequenceBatch sequences, Rows out);
  // The convolution, the delta rule, the heads' norm and the gates. `out` is dense.
  virtual void gated_delta(const GatedDelta& layer, SequenceBatch sequences, Rows out);
};

}  // namespace spillway
