#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "base/file.h"
#include "base/mapping.h"

namespace spillway::pack {

// Fills `out` from an offset in one of the source's files, on any thread.
using Fetch = std::function<void(const File& file, uint64_t offset, std::span<std::byte> out)>;

// Serves many small reads from a few large ones, because a hub counts requests, and a release keeps
// scales far from their codes. A block is dropped once all that was expected of it has been read.
class BlockCache {
 public:
  static constexpr uint64_t kBlockBytes = 16 * kMiB;

  // Beyond `most_blocks`, the least recently used is dropped, to be fetched again.
  BlockCache(Fetch fetch, size_t most_blocks)
      : fetch_(std::move(fetch)), most_blocks_(most_blocks) {}

  // Every read is announced, before the first of them.
  void expect(const ByteRange& range);
  // On any thread.
  void read(const ByteRange& range, uint8_t* out);

 private:
  using Bytes = std::shared_future<std::shared_ptr<Mapping>>;

  struct Block {
    uint64_t begin = UINT64_MAX;  // of what is expected
    uint64_t end = 0;
    uint64_t unread = 0;
    Bytes bytes;  // fetched by whoever asks first
  };

  Block& block_of(const ByteRange& part);
  Bytes use(Block& block, const ByteRange& part);

  Fetch fetch_;
  size_t most_blocks_;
  std::mutex mutex_;
  std::map<std::pair<const File*, uint64_t>, Block> blocks_;
  std::list<Block*> held_;  // the least recently used first
};

}  // namespace spillway::pack
