#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/http.h"

namespace spillway::http {

// The bytes of all bodies that are held. A body may outlive its listener, so they share it.
using HeldBytes = std::shared_ptr<std::atomic<size_t>>;

// A body that counts against the limits as it grows, and throws Refused past them.
class CountedBody {
 public:
  CountedBody(HeldBytes held, const Limits& limits);
  CountedBody(const CountedBody&) = delete;
  CountedBody& operator=(const CountedBody&) = delete;
  ~CountedBody();

  void expect(uint64_t bytes);
  void append(std::string_view piece);
  const std::string& text() const { return text_; }

 private:
  HeldBytes held_;
  size_t most_;
  size_t most_of_all_;
  size_t counted_ = 0;
  std::string text_;
};

// Left to itself, malloc gives each thread an arena, and each arena keeps twice the largest block
// that was ever freed. This bounds both, for the whole process.
void keep_heap_small();
// Returns to the system what handling a body of this size has left free, if that is worth it.
void trim_heap_after(size_t body_bytes);

}  // namespace spillway::http
