#pragma once

#include <cstdint>
#include <string_view>
#include <thread>
#include <vector>

#include "experts/io/read_queue.h"

namespace spillway {

enum class ReadMethod : uint8_t {
  kIoUring,   // io_uring with O_DIRECT
  kDirect,    // threads with O_DIRECT, for where io_uring is forbidden, as in most containers
  kBuffered,  // threads through the page cache, from which the pages are then dropped
};

std::string_view describe(ReadMethod method);
bool ring_available();

// Serves a queue of reads in the background. Destroying it waits for those that have begun.
class Reader {
 public:
  explicit Reader(ReadMethod method);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { queue_.close(); }

  ReadQueue& queue() { return queue_; }
  const ReadQueue& queue() const { return queue_; }

 private:
  ReadQueue queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace spillway
