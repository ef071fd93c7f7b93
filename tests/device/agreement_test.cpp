#include "device/agreement.h"

#include <string_view>

#include "device/conformance.h"
#include "device/cpu/cpu_device.h"

namespace spillway {
namespace {

TEST_P(Conformance, AgreesWithTheCpu) {
  cpu::CpuDevice trusted(1, !GetParam().rounds);
  EXPECT_EQ(find_disagreement(*device, trusted), std::nullopt);
}

struct Fault {
  std::string_view operation;
  float error;            // as a share of each result
  bool one_row = false;   // only in calls with one row
  bool one_cell = false;  // only in a call's first result
  std::optional<Encoding> encoding;
};

// The CPU, with one operation slightly wrong.
class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(const Fault& fault) : fault_(fault) {}

  size_t overhead_bytes() const override { return cpu_.overhead_bytes(); }
  size_t tile_rows() const override { return cpu_.tile_rows(); }
  size_t allocation_unit() const override { return cpu_.allocation_unit(); }
  std::unique_ptr<Buffer> allocate(size_t bytes) override { return cpu_.allocate(bytes); }
  void upload(std::span<const std::byte> from, void* to) override { cpu_.upload(from, to); }
  void download(const void* from, std::span<std::byte> to) override { cpu_.download(from, to); }
  void copy(const void* from, void* to, size_t bytes) override { cpu_.copy(from, to, bytes); }
  void zero(void* to, size_t bytes) override { cpu_.zero(to, bytes); }
  size_t attention_page_bytes(const AttentionShape& shape) const override {
    return cpu_.attention_page_bytes(shape);
  }
  size_t latent_value_bytes() const override { return cpu_.latent_value_bytes(); }
  size_t delta_rule_state_bytes(const DeltaRuleShape& shape) const override {
    return cpu_.delta_rule_state_bytes(shape);
  }

  void linear(Rows x, std::span<const Projection> projections) override {
    cpu_.linear(x, projections);
    if (fault_.encoding == projections[0].weights->format.encoding) {
      spoil("linear", projections[0].out);
    }
  }
  void grouped_linear(Rows x, const Matrix& weights, size_t groups, Rows out) override {
    cpu_.grouped_linear(x, weights, groups, out);
    spoil("grouped_linear", out);
  }
  void rms_norm(Rows x, const float* weight, float epsilon, Rows out) override {
    cpu_.rms_norm(x, weight, epsilon, out);
    spoil("rms_norm", out);
  }
  void layer_norm(Rows x, const float* weight, const float* bias, float epsilon) override {
    cpu_.layer_norm(x, weight, bias, epsilon);
    spoil("layer_norm", x);
  }
  void copy_rows(Rows from, Rows to) override {
    cpu_.copy_rows(from, to);
    spoil("copy_rows", to);
  }
  void clamp(Rows x, float low, float high) override {
    cpu_.clamp(x, low, high);
    spoil("clamp", x);
  }
  void add(Rows x, Rows y, float factor) override {
    cpu_.add(x, y, factor);
    spoil("add", x);
  }
  void gate(Rows x, Rows gates, Activation activation) override {
    cpu_.gate(x, gates, activation);
    spoil("gate", x);
  }
  void rope(Rows x, const Rope& rope, SequenceBatch sequences) override {
    cpu_.rope(x, rope, sequences);
    spoil("rope", x);
  }
  void hadamard(Rows x) override {
    cpu_.hadamard(x);
    spoil("hadamard", x);
  }
  void round(Rows x, const Rounding& rounding) override {
    rounder_.round(x, rounding);
    spoil("round", x);
  }
  void attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                 SequenceBatch sequences, Rows out) override {
    cpu_.attention(shape, queries, keys, values, sequences, out);
    spoil("attention", out);
  }
  void store_latent_kv(Rows entries, const LatentKvTable& table, size_t first) override {
    cpu_.store_latent_kv(entries, table, first);
  }
  void index_top_k(Rows queries, Rows head_weights, const LatentKvTable& keys, size_t position,
                   Rows chosen) override {
    cpu_.index_top_k(queries, head_weights, keys, position, chosen);
    spoil("index_top_k", chosen);
  }
  void sparse_attention(Rows queries, const SparseAttention& attention, SequenceBatch sequences,
                        Rows out) override {
    cpu_.sparse_attention(queries, attention, sequences, out);
    spoil("sparse_attention", out);
  }
  void compress(Rows values, Rows scores, const Compression& compression, float* state,
                size_t position, Rows out) override {
    cpu_.compress(values, scores, compression, state, position, out);
    spoil("compress", out);
  }
  void weigh_streams(Rows weights, const StreamRule& rule) override {
    cpu_.weigh_streams(weights, rule);
    spoil("weigh_streams", weights);
  }
  void merge_streams(Rows streams, Rows weights, Rows out) override {
    cpu_.merge_streams(streams, weights, out);
    spoil("merge_streams", out);
  }
  void spread_streams(Rows y, Rows weights, Rows streams) override {
    cpu_.spread_streams(y, weights, streams);
    spoil("spread_streams", streams);
  }
  void convolve(Rows x, const Convolution& convolution, SequenceBatch sequences) override {
    cpu_.convolve(x, convolution, sequences);
    spoil("convolve", x);
  }
  void delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                  SequenceBatch sequences, Rows out) override {
    cpu_.delta_rule(shape, inputs, sequences, out);
    spoil("delta_rule", out);
  }
  void route(Rows logits, const RouterRule& rule, std::span<Route> routes) override {
    cpu_.route(logits, rule, routes);
    for (Route& route : routes) spoil("route", Rows::dense(&route.weight, 1, 1));
  }
  void expert_ffn(Rows x, std::span<const ExpertJob> jobs) override {
    cpu_.expert_ffn(x, jobs);
    for (const ExpertJob& job : jobs) {
      if (fault_.encoding == job.weights.down.format.encoding) spoil("expert_ffn", job.out);
    }
  }
  void combine(Rows results, std::span<const Route> routes, Rows sums) override {
    cpu_.combine(results, routes, sums);
    spoil("combine", sums);
  }

 private:
  void spoil(std::string_view operation, Rows rows) {
    if (operation != fault_.operation || (fault_.one_row && rows.count != 1)) return;
    if (fault_.one_cell) rows = Rows::dense(rows.data, 1, 1);
    cpu_.add(rows, rows, fault_.error);
  }

  Fault fault_;
  cpu::CpuDevice cpu_{1, true};
  cpu::CpuDevice rounder_{1, false};  // a reference device does not round
};

std::string verdict(const Fault& fault) {
  FaultyDevice device(fault);
  cpu::CpuDevice trusted(1, false);
  return find_disagreement(device, trusted).value_or("agrees");
}

void expect_named(const Fault& fault, std::string_view start) {
  EXPECT_EQ(verdict(fault).substr(0, start.size()), start);
}

TEST(Agreement, NamesAnOperationThatIsSlightlyOff) {
  EXPECT_EQ(verdict({"none", 1}), "agrees");
  for (const char* operation :
       {"rms_norm", "add", "gate", "rope", "convolve", "delta_rule", "route", "combine",
        "layer_norm", "copy_rows", "clamp", "hadamard", "round", "compress", "index_top_k",
        "weigh_streams", "merge_streams", "spread_streams"}) {
    expect_named({operation, 1e-4F}, operation);
  }
  for (const char* operation : {"attention", "sparse_attention", "grouped_linear"}) {
    expect_named({operation, 0.01F}, operation);
  }
  expect_named({.operation = "linear", .error = 0.02F, .encoding = Encoding::kQ5K},
               "linear in Q5_K, batch of 1: results are off by 2%");
  expect_named({.operation = "expert_ffn", .error = 0.05F, .encoding = Encoding::kNvfp4},
               "expert_ffn in NVFP4");
}

TEST(Agreement, FindsAFaultThatOnlyDecodingHas) {
  expect_named({"delta_rule", 1e-3F, true}, "delta_rule");
  expect_named({"attention", 0.05F, true}, "attention");
  expect_named({"linear", 0.05F, true, false, Encoding::kBf16}, "linear in BF16");
  expect_named({"expert_ffn", 0.1F, true, false, Encoding::kQ4K}, "expert_ffn in Q4_K");
}

TEST(Agreement, FindsOneWrongResult) {
  expect_named({"add", 1e-3F, true, true}, "add: a result is");
  expect_named({"attention", NAN, true, true},
               "attention with heads of 256: a result is not finite");
}

}  // namespace
}  // namespace spillway
