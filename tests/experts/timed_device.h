#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "base/mapping.h"
#include "device/accelerator.h"
#include "device/expert_table.h"

namespace spillway {

// NOLINTBEGIN(readability-named-parameter): nearly all of them go unused
// A GPU or a CPU that computes nothing, and only counts time on a virtual clock. Unlike the
// stand-in's, that clock follows a model of a machine, so that schedules can be compared.
class TimedDevice final : public Accelerator {
 public:
  struct Model {
    bool is_gpu = false;
    std::function<double(size_t rows)> expert_seconds;
    double combine_seconds = 0;  // for each route
    double link_rate = 0;        // each way
    double call_seconds = 0;     // of the host's time
    double stall_seconds = 0;    // of one query in seven, as if the host were preempted
    bool pins = true;            // or else a copy holds up the host
  };

  TimedDevice(double& now, Model model) : now_(now), model_(std::move(model)) {}

  // A CPU's work takes the host's own time.
  void work(double seconds) {
    queue(StreamId::kCompute, seconds);
    if (!model_.is_gpu) now_ = end_of(StreamId::kCompute);
  }

  void expert_ffn(Rows, std::span<const ExpertJob> jobs) override {
    double seconds = 0;
    for (const ExpertJob& job : jobs) seconds += model_.expert_seconds(job.routes.size());
    work(seconds);
  }
  void combine(Rows, std::span<const Route> routes, Rows) override {
    work(model_.combine_seconds * static_cast<double>(routes.size()));
  }
  void upload(std::span<const std::byte> from, void*) override { work(link_seconds(from)); }
  void transfer(std::span<const std::byte> from, void*) override {
    queue(StreamId::kTransfer, link_seconds(from));
    if (!model_.pins) now_ = end_of(StreamId::kTransfer);
  }
  void retrieve(const void*, std::span<std::byte> to) override {
    queue(StreamId::kReturn, link_seconds(to));
  }

  Event record(StreamId stream) override {
    queue(stream, 0);
    events_.push_back(end_of(stream));
    return {stream, events_.size() - 1};
  }
  bool is_complete(Event event) override {
    if (event.serial > 0) now_ += ++queries_ % 7 == 0 ? model_.stall_seconds : model_.call_seconds;
    return events_[event.serial] <= now_;
  }
  void wait(Event event) override { now_ = std::max(now_, events_[event.serial]); }
  void wait_in(StreamId stream, Event event) override {
    queue(stream, 0);
    end_of(stream) = std::max(end_of(stream), events_[event.serial]);
  }
  std::optional<double> seconds_between(Event first, Event second) override {
    return events_[second.serial] - events_[first.serial];
  }

  size_t overhead_bytes() const override { return 0; }
  size_t tile_rows() const override { return model_.is_gpu ? 1024 : 256; }
  size_t allocation_unit() const override { return Mapping::kPage; }
  std::unique_ptr<Buffer> allocate(size_t bytes) override {
    return std::make_unique<Memory>(bytes);
  }
  std::unique_ptr<Pin> pin(std::span<std::byte>) override { return std::make_unique<Pin>(); }
  std::unique_ptr<ExpertTable> make_expert_table(size_t, size_t, size_t) override { return {}; }
  const Facts& facts() const override { return facts_; }

  // The rest take no part in running experts.
  Activity activity() const override { return {}; }
  uint64_t free_memory() const override { return 0; }
  uint64_t exercise() override { return 0; }
  void download(const void*, std::span<std::byte>) override {}
  void copy(const void*, void*, size_t) override {}
  void zero(void*, size_t) override {}
  void linear(Rows, std::span<const Projection>) override {}
  void grouped_linear(Rows, const Matrix&, size_t, Rows) override {}
  void rms_norm(Rows, const float*, float, Rows) override {}
  void layer_norm(Rows, const float*, const float*, float) override {}
  void copy_rows(Rows, Rows) override {}
  void clamp(Rows, float, float) override {}
  void add(Rows, Rows, float) override {}
  void gate(Rows, Rows, Activation) override {}
  void rope(Rows, const Rope&, SequenceBatch) override {}
  void hadamard(Rows) override {}
  void round(Rows, const Rounding&) override {}
  size_t attention_page_bytes(const AttentionShape&) const override { return 0; }
  void attention(const AttentionShape&, Rows, Rows, Rows, SequenceBatch, Rows) override {}
  size_t latent_value_bytes() const override { return 0; }
  void store_latent_kv(Rows, const LatentKvTable&, size_t) override {}
  void index_top_k(Rows, Rows, const LatentKvTable&, size_t, Rows) override {}
  void sparse_attention(Rows, const SparseAttention&, SequenceBatch, Rows) override {}
  void compress(Rows, Rows, const Compression&, float*, size_t, Rows) override {}
  void weigh_streams(Rows, const StreamRule&) override {}
  void merge_streams(Rows, Rows, Rows) override {}
  void spread_streams(Rows, Rows, Rows) override {}
  void convolve(Rows, const Convolution&, SequenceBatch) override {}
  size_t delta_rule_state_bytes(const DeltaRuleShape&) const override { return 0; }
  void delta_rule(const DeltaRuleShape&, const DeltaRuleInputs&, SequenceBatch, Rows) override {}
  void route(Rows, const RouterRule&, std::span<Route>) override {}

 private:
  class Memory final : public Buffer {
   public:
    explicit Memory(size_t bytes) : memory_(bytes) {}
    uint8_t* data() const override { return memory_.data(); }

   private:
    Mapping memory_;
  };

  double link_seconds(std::span<const std::byte> bytes) const {
    return static_cast<double>(bytes.size()) / model_.link_rate;
  }
  double& end_of(StreamId stream) { return ends_[static_cast<size_t>(stream)]; }
  void queue(StreamId stream, double seconds) {
    now_ += model_.call_seconds;
    end_of(stream) = std::max(end_of(stream), now_) + seconds;
  }

  double& now_;
  Model model_;
  Facts facts_;
  size_t queries_ = 0;
  std::array<double, 3> ends_{};
  std::vector<double> events_{0};  // when each completes
};
// NOLINTEND(readability-named-parameter)

}  // namespace spillway
