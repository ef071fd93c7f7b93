#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "device/operands.h"
#include "state/state_pool.h"

namespace spillway {

// A model's memory of some tokens. A snapshot is simply another Sequence: it shares the pages,
// which are copied only when written to, and has its own recurrent state.
class Sequence {
 public:
  // A range of one device's memory.
  struct Piece {
    Device* device;
    uint8_t* data;
    size_t bytes;
  };

  // With a pool for each stage of the model.
  explicit Sequence(std::span<StatePool> pools);
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;
  ~Sequence() = default;

  size_t length() const { return length_; }

  // Whether truncate() can go back to any length, and not only to 0.
  bool rewindable() const;
  void truncate(size_t length);
  void assign(const Sequence& other);

  // What a batch does: makes room for tokens, writes their state, and only then counts them.
  void reserve(size_t tokens);
  KvPages kv_pages(StateRegion region) const {
    return {parts_[region.stage].page_table, region.offset};
  }
  float* recurrent(StateRegion region) const {
    return reinterpret_cast<float*>(parts_[region.stage].recurrent.get() + region.offset);
  }
  void commit(size_t tokens) { length_ += tokens; }
  // For a batch that has branched there, and so has seen to the recurrent state.
  void go_back(size_t length) { length_ = length; }

  // Completes a snapshot of `source` at `length`, whose recurrent state is here already.
  void share_pages(const Sequence& source, size_t length);

  // Its memory, a piece for each stage, for what copies state without understanding it.
  std::vector<Piece> recurrent_pieces() const;
  std::vector<Piece> page_pieces(size_t page) const;
  std::vector<Piece> all_pieces() const;

 private:
  struct Part {
    StatePool* pool;
    StatePool::Memory recurrent;
    std::vector<StatePool::Memory> pages;
    std::vector<uint8_t*> page_table;

    size_t recurrent_bytes() const { return pool->layout().recurrent_bytes(); }
    Piece piece(const StatePool::Memory& page) const {
      return {&pool->device(), page.get(), pool->layout().page_bytes()};
    }
    void reserve(size_t length, size_t tokens);
  };

  size_t length_ = 0;
  std::vector<Part> parts_;
};

}  // namespace spillway
