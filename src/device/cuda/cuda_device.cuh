#pragma once

#include <cuda_runtime.h>

#include <array>
#include <memory>
#include <span>
#include <utility>

#include "base/byte_size.h"
#include "device/accelerator.h"
#include "device/cuda/check.h"
#include "device/cuda/kernel_handle.h"
#include "device/cuda/nvml.h"
#include "device/cuda/staging.h"
#include "device/cuda/stream.h"
#include "device/cuda/transfer_ring.h"

namespace spillway::cuda {

// Each operation is defined in the file of its name.
class CudaDevice final : public Accelerator {
 public:
  static constexpr size_t kScratchBytes = 48 * kMiB;
  static constexpr size_t kMaxStagedBytes = 256 * kKiB;
  static constexpr size_t kCounters = 65536;

  CudaDevice(int gpu, bool reference);
  ~CudaDevice() override;

  const Facts& facts() const override { return facts_; }
  Activity activity() const override;
  uint64_t free_memory() const override;
  uint64_t exercise() override;
  size_t overhead_bytes() const override;
  size_t tile_rows() const override;
  size_t allocation_unit() const override { return kAllocationUnit; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override;
  void upload(std::span<const std::byte> from, void* to) override;
  void download(const void* from, std::span<std::byte> to) override;
  void download_top_k(const float* from, size_t k, std::span<float> to,
                      FunctionRef<void()> meanwhile) override;
  void copy(const void* from, void* to, size_t bytes) override;
  void zero(void* to, size_t bytes) override;

  std::unique_ptr<ExpertTable> make_expert_table(size_t layers, size_t experts_per_layer,
                                                 size_t hidden) override;
  std::unique_ptr<Pin> pin(std::span<std::byte> memory) override;
  void transfer(std::span<const std::byte> from, void* to) override;
  void retrieve(const void* from, std::span<std::byte> to) override;
  Event record(StreamId stream) override;
  bool is_complete(Event event) override;
  void wait(Event event) override;
  void wait_in(StreamId stream, Event event) override;
  std::optional<double> seconds_between(Event first, Event second) override;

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
  void route_meanwhile(Rows logits, const RouterRule& rule, std::span<Route> routes,
                       FunctionRef<void()> meanwhile) override;
  void expert_ffn(Rows x, std::span<const ExpertJob> jobs) override;
  void combine(Rows results, std::span<const Route> routes, Rows sums) override;

  void add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) override;
  void rope_and_attend(const AttentionShape& shape, const AttentionInputs& inputs,
                       SequenceBatch sequences, Rows out) override;
  void gated_delta(const GatedDelta& layer, SequenceBatch sequences, Rows out) override;

  // What operations are made of.
  int gpu() const { return gpu_; }
  Stream& compute_stream() { return compute_; }
  bool reference() const { return reference_; }
  size_t multiprocessors() const { return multiprocessors_; }
  size_t cache_bytes() const { return cache_bytes_; }  // of L2
  // For an operation's intermediate results. Each works in pieces that fit.
  uint8_t* scratch() const { return scratch_->data(); }
  size_t scratch_bytes() const;  // at least kScratchBytes

  // Zeros, at which a kernel's blocks can count their arrivals. It must leave them as zeros.
  unsigned* counters() const { return reinterpret_cast<unsigned*>(staged_->data() + kStagedBytes); }

  // A copy on the device, for the launches that follow, of up to kMaxStagedBytes. It outlasts the
  // next three calls. It costs as much as a launch, so what is small goes in a kernel's arguments.
  template <typename T>
  const T* stage(std::span<const T> values) {
    return static_cast<const T*>(stage_bytes(std::as_bytes(values)));
  }

  // Queues a kernel, unless its grid is empty. The kernel must call follow_earlier_kernels().
  template <typename... Parameters>
  void launch(void (*kernel)(Parameters...), const Grid& grid,
              std::type_identity_t<Parameters>... arguments) {
    if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
    static_assert(sizeof...(Parameters) <= Launch::kMaxArguments &&
                  (sizeof(Parameters) + ... + 0) <= Launch::kMaxArgumentBytes);
#if __has_builtin(__builtin_clear_padding)
    (__builtin_clear_padding(&arguments), ...);  // or equal launches could hash differently
#endif
    const std::array<std::span<const std::byte>, sizeof...(Parameters)> bytes{
        std::as_bytes(std::span(&arguments, 1))...};
    const bool early = !std::exchange(has_new_data_, false) && kernels_overlap_ && !grid.spreads;
    compute_.launcher()->launch(handle_of(kernel), grid, early, bytes);
  }

 private:
  static constexpr size_t kStagedSlots = 4;
  static constexpr size_t kStagedBytes = kStagedSlots * kMaxStagedBytes;

  // Whether the GPU runs code that was compiled to wait for earlier kernels by itself.
  static bool can_overlap_kernels();

  CudaDevice(int gpu, bool reference, const cudaDeviceProp& properties);

  Stream& stream_of(StreamId stream);
  const void* stage_bytes(std::span<const std::byte> bytes);

  int gpu_;
  bool reference_;
  Facts facts_;
  size_t multiprocessors_;
  size_t cache_bytes_;
  Nvml nvml_;
  Stream compute_;
  Stream transfers_;
  Stream returns_;
  Stream zeroing_;  // so that an allocation waits for no queue
  Staging compute_staging_;
  HostMemory routes_;
  TransferRing transfer_ring_;  // the largest is pinned last, in case the system sets a limit
  // After the host's memory, so that they go first and run what is held back.
  std::unique_ptr<Buffer> scratch_;
  std::unique_ptr<Buffer> staged_;  // and then the counters
  size_t stagings_ = 0;
  bool kernels_overlap_ = can_overlap_kernels();
  // Kernels read weights and staged lists before they wait, so none starts early just after those
  // may have arrived.
  bool has_new_data_ = false;
};

}  // namespace spillway::cuda
