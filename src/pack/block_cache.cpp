#include "pack/block_cache.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace spillway::pack {
namespace {

// Visits the parts of `range` that lie in one block each.
void for_each_part(const ByteRange& range, const auto& visit) {
  for (uint64_t at = range.offset; at < range.end();) {
    const uint64_t end = std::min(round_up(at + 1, BlockCache::kBlockBytes), range.end());
    visit(ByteRange{range.file, at, end - at});
    at = end;
  }
}

}  // namespace

void BlockCache::expect(const ByteRange& range) {
  for_each_part(range, [&](const ByteRange& part) {
    Block& block = block_of(part);
    block.begin = std::min(block.begin, part.offset);
    block.end = std::max(block.end, part.end());
    block.unread += part.size;
  });
}

void BlockCache::read(const ByteRange& range, uint8_t* out) {
  for_each_part(range, [&](const ByteRange& part) {
    std::unique_lock lock(mutex_);
    Block& block = block_of(part);
    const Bytes bytes = use(block, part);
    lock.unlock();
    std::memcpy(out + (part.offset - range.offset),
                bytes.get()->data() + (part.offset - block.begin), part.size);
  });
}

BlockCache::Block& BlockCache::block_of(const ByteRange& part) {
  return blocks_[{part.file, part.offset / kBlockBytes}];
}

BlockCache::Bytes BlockCache::use(Block& block, const ByteRange& part) {
  require(part.size <= block.unread, "a read was not expected");
  if (!block.bytes.valid()) {
    block.bytes = std::async(std::launch::deferred, [this, &block, file = part.file] {
      const size_t size = block.end - block.begin;
      auto memory = std::make_shared<Mapping>(size);
      fetch_(*file, block.begin, std::as_writable_bytes(std::span(memory->data(), size)));
      return memory;
    });
  }
  held_.remove(&block);
  block.unread -= part.size;
  if (block.unread == 0) return std::exchange(block.bytes, {});
  if (held_.size() >= most_blocks_) {
    held_.front()->bytes = {};
    held_.pop_front();
  }
  held_.push_back(&block);
  return block.bytes;
}

}  // namespace spillway::pack
