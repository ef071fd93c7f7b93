#pragma once

#include "base/function_ref.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "device/cpu/matmul/matmul.h"
#include "device/device.h"

namespace spillway::cpu {

// Each operation is defined in the file of its name, or of its closest relative. Results do not
// depend on the thread count.
class CpuDevice final : public Device {
 public:
  // With `reference`, activations and the attention cache stay F32.
  CpuDevice(size_t threads, bool reference);

  size_t overhead_bytes() const override;
  size_t tile_rows() const override { return 256; }
  size_t allocation_unit() const override { return Mapping::kPage; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override;
  void upload(std::span<const std::byte> from, void* to) override;
  void download(const void* from, std::span<std::byte> to) override;
  void copy(const void* from, void* to, size_t bytes) override;
  void zero(void* to, size_t bytes) override;

  void linear(Rows x, std::span<const Projection> projections) override;
  void grouped_linear(Rows x, const Matrix& weights, size_t groups, Rows out) override;
  void rms_norm(Rows x, const float* weight, float epsilon, Rows out) override;
  void layer_norm(Rows x, const float* weight, const float* bias, float epsilon) override;
  void copy_rows(Rows from, Rows to) override;
  void clamp(Rows x, float low, float high) override;
  void add(Rows x, Rows y, float factor) override;
  void gate(Rows x, Rows gates, Activation activation) override;
  void rope(Rows x, const Rope& rope, SequenceBatch sequences) override;
  void hadamard(Rows x) override;
  void round(Rows x, const Rounding& rounding) override;

  size_t attention_page_bytes(const AttentionShape& shape) const override;
  void attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                 SequenceBatch sequences, Rows out) override;

  size_t latent_value_bytes() const override { return reference_ ? 4 : 2; }
  void store_latent_kv(Rows entries, const LatentKvTable& table, size_t first) override;
  void index_top_k(Rows queries, Rows head_weights, const LatentKvTable& keys, size_t position,
                   Rows chosen) override;
  void sparse_attention(Rows queries, const SparseAttention& attention, SequenceBatch sequences,
                        Rows out) override;
  void compress(Rows values, Rows scores, const Compression& compression, float* state,
                size_t position, Rows out) override;

  void weigh_streams(Rows weights, const StreamRule& rule) override;
  void merge_streams(Rows streams, Rows weights, Rows out) override;
  void spread_streams(Rows y, Rows weights, Rows streams) override;

  void convolve(Rows x, const Convolution& convolution, SequenceBatch sequences) override;

  size_t delta_rule_state_bytes(const DeltaRuleShape& shape) const override;
  void delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                  SequenceBatch sequences, Rows out) override;

  void route(Rows logits, const RouterRule& rule, std::span<Route> routes) override;
  void expert_ffn(Rows x, std::span<const ExpertJob> jobs) override;
  void combine(Rows results, std::span<const Route> routes, Rows sums) override;

  void add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) override;

 private:
  // Calls `task` for each row's index, on several threads if there is enough to share.
  void for_each_row(Rows rows, FunctionRef<void(size_t)> task);
  // The same for the rows that belong to a sequence.
  void for_each_row(Rows rows, SequenceBatch sequences,
                    FunctionRef<void(const SequenceRows&, size_t)> task);
  // For an operation's intermediate results. Each works in pieces that fit.
  std::span<float> scratch() const;

  bool reference_;
  ThreadPool pool_;
  Matmul matmul_;
  Mapping scratch_;
};

}  // namespace spillway::cpu
