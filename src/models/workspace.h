#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "models/forward_batch.h"
#include "models/forward_context.h"

namespace spillway {

// The widths that decide how much memory a batch needs.
struct BatchShape {
  size_t hidden = 0;
  size_t vocabulary = 0;
  size_t scratch = 0;  // the widest layer's temporaries
  size_t routes = 0;   // per token
  size_t streams = 1;  // in the residual, each as wide as `hidden`
  size_t carried = 0;

  // Rounded up so that what follows stays aligned.
  void carry(size_t width) { carried = std::max(carried, round_up(width, 16)); }
};

// All the memory of one stage of a batch of up to `rows` tokens.
class Workspace {
 public:
  static uint64_t device_bytes(const BatchShape& shape, size_t rows, size_t sequences,
                               const DeviceTraits& device);
  static uint64_t host_bytes(const BatchShape& shape, size_t rows);

  // The logits of that many `sequences` take one pass over the head's weights.
  Workspace(Device& device, const BatchShape& shape, size_t rows, size_t sequences);

  // Cuts a batch into tiles and segments, which last until the next call. With `position`, its
  // tokens start there, and not at the end of their sequence.
  ForwardContext begin(const ForwardBatch& batch, ExpertPool& experts,
                       std::optional<size_t> position = {});

  // A workspace serves one forward pass at a time, which holds its lease.
  struct Release {
    void operator()(Workspace* workspace) const { workspace->is_leased_ = false; }
  };
  using Lease = std::unique_ptr<Workspace, Release>;
  Lease lease();
  bool is_leased() const { return is_leased_; }

  Device& device() const { return device_; }
  Rows logits() const { return Rows::dense(logits_->floats(), logit_rows_, shape_.vocabulary); }
  // Host memory for one row of logits or of the residual.
  std::span<float> host_row(size_t width) { return std::span(host_row_).first(width); }
  // The same memory, as many rows of the residual's width as it holds.
  Rows host_rows() {
    return Rows::dense(host_row_.data(), host_row_.size() / shape_.hidden, shape_.hidden);
  }
  std::vector<uint8_t>& read_buffer() { return read_buffer_; }

 private:
  void add_segments(const BatchItem& item, size_t position);

  Device& device_;
  BatchShape shape_;
  size_t rows_;
  size_t tile_rows_;
  size_t logit_rows_;
  bool is_leased_ = false;
  std::unique_ptr<Buffer> activations_;
  std::unique_ptr<Buffer> scratch_;
  std::unique_ptr<Buffer> logits_;
  std::vector<float> host_row_;
  std::vector<uint8_t> read_buffer_;
  std::vector<Route> routes_;
  std::vector<Token> tokens_;
  std::vector<Segment> segments_;
  std::vector<Tile> tiles_;
};

}  // namespace spillway
