#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/error.h"
#include "device/operands.h"
#include "device/rows.h"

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
// Operations take effect in the order of their calls and allocate nothing. Only those that write
// host memory need have finished when they return, but all are done with the host memory that they
// read. On the CPU, what a row gets never depends on the other rows of a call, so neither chunking
// nor batching can change an answer. On a GPU they change only its rounding.
class Device {
 public:
  virtual ~Device() = default;

  // The memory that the device uses for its own work.
  virtual size_t overhead_bytes() const = 0;
  // How many rows of a step it is best given at a time.
  virtual size_t tile_rows() const = 0;
  // An allocation takes up to the next multiple of this.
  virtual size_t allocation_unit() const = 0;
  DeviceTraits traits() const { return {overhead_bytes(), tile_rows(), allocation_unit()}; }

  // Zeroed by the time that it returns, and aligned for any operation. May throw OutOfMemory.
  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> to) = 0;
  virtual void copy(const void* from, void* to, size_t bytes) = 0;
  virtual void zero(void* to, size_t bytes) = 0;

  // out = x W^T for each projection. No output may overlap x.
  virtual void linear(Rows x, std::span<const Projection> projections) = 0;
  // out = x / sqrt(mean(x^2) + epsilon) * weight. `out` may be x.
  virtual void rms_norm(Rows x, const float* weight, float epsilon, Rows out) = 0;
  // x += factor * y. A y of stride 0 is a bias.
  virtual void add(Rows x, Rows y, float factor) = 0;
  // x *= activation(gates). Gates of width 1 scale whole rows.
  virtual void gate(Rows x, Rows gates, Activation activation) = 0;
  // Turns every head of rows that stand at consecutive positions.
  virtual void rope(Rows x, const Rope& rope, size_t position) = 0;

  // What attention keeps in each page, in a layout of the device's choice.
  virtual size_t attention_page_bytes(const AttentionShape& shape) const = 0;
  // Stores keys and values from `position` on, then attends to everything up to each row's own.
  virtual void attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                         PagedState cache, size_t position, Rows out) = 0;

  // x = silu(causal depthwise convolution of x). `tail` holds the last taps - 1 rows of input.
  virtual void convolve(Rows x, const Convolution& convolution, float* tail) = 0;

  virtual size_t delta_rule_state_bytes(const DeltaRuleShape& shape) const = 0;
  // The gated delta rule on L2-normalised queries and keys. `state` starts as zeros.
  virtual void delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs, float* state,
                          Rows out) = 0;

  // Writes top_k routes for each row of logits. Ties go to the lower expert.
  virtual void route(Rows logits, const RouterRule& rule, std::span<Route> routes) = 0;
  // Applies each job's expert to the rows of x that its routes name.
  virtual void expert_ffn(Rows x, std::span<const ExpertJob> jobs) = 0;
  // sums[routes[i].row] += routes[i].weight * results[i], in the order of i.
  virtual void combine(Rows results, std::span<const Route> routes, Rows sums) = 0;
};

}  // namespace spillway
