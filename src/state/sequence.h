#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "device/operands.h"
#include "state/state_pool.h"

namespace spillway {

// A model's memory of some tokens. A snapshot is simply another Sequence: it shares the pages,
// which are copied only when written to, and has its own fixed state.
class Sequence {
 public:
  explicit Sequence(StatePool& pool);
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;
  ~Sequence() = default;

  size_t length() const { return length_; }

  // Whether truncate() can go back to any length, and not only to 0.
  bool rewindable() const { return pool_->layout().fixed_bytes() == 0; }
  void truncate(size_t length);
  void assign(const Sequence& other);

  // What a step does: makes room for tokens, writes their state, and only then counts them.
  void reserve(size_t tokens);
  PagedState paged(StateRegion region) const { return {page_table_, region.offset}; }
  float* fixed(StateRegion region) const {
    return reinterpret_cast<float*>(fixed_->data() + region.offset);
  }
  void commit(size_t tokens) { length_ += tokens; }

  // Completes a snapshot of `source` at `length`, whose fixed state is here already.
  void share_pages(const Sequence& source, size_t length);

 private:
  StatePool* pool_;
  size_t length_ = 0;
  std::shared_ptr<Buffer> fixed_;
  std::vector<std::shared_ptr<Buffer>> pages_;
  std::vector<uint8_t*> page_table_;
};

}  // namespace spillway
