#include "pack/block_cache.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace spillway::pack {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr uint64_t kBlock = BlockCache::kBlockBytes;

class BlockCacheTest : public testing::Test {
 protected:
  // Announces the reads, makes them, and checks their bytes.
  void read_all(size_t most_blocks, const std::vector<std::pair<uint64_t, uint64_t>>& reads) {
    const auto fetch = [&](const File&, uint64_t offset, std::span<std::byte> out) {
      fetches.emplace_back(offset, out.size());
      std::ranges::generate(out, [&] { return static_cast<std::byte>(offset++ % 251); });
    };
    BlockCache cache(fetch, most_blocks);
    for (const auto& [offset, size] : reads) cache.expect({&file, offset, size});
    for (const auto& [offset, size] : reads) {
      std::vector<uint8_t> bytes(size);
      cache.read({&file, offset, size}, bytes.data());
      for (size_t i = 0; i < size; ++i) ASSERT_EQ(bytes[i], (offset + i) % 251);
    }
  }

  File file{"/proc/self/exe"};  // only its address counts
  std::vector<std::pair<uint64_t, uint64_t>> fetches;
};

TEST_F(BlockCacheTest, FetchesWhatIsExpectedOfEachBlockOnce) {
  read_all(2, {{kBlock - 10, 30}, {kBlock - 100, 5}, {kBlock + 50, 1}, {kBlock - 100, 5}});
  EXPECT_THAT(fetches, ElementsAre(Pair(kBlock - 100, 100), Pair(kBlock, 51)));
}

TEST_F(BlockCacheTest, BlocksThatHaveBeenReadMakeRoom) {
  read_all(1, {{0, 1}, {kBlock, 1}, {2 * kBlock, 1}, {1, 1}});
  EXPECT_THAT(fetches, ElementsAre(Pair(0, 2), Pair(kBlock, 1), Pair(2 * kBlock, 1)));
}

TEST_F(BlockCacheTest, DropsTheLeastRecentlyUsed) {
  read_all(2, {{0, 1}, {kBlock, 1}, {1, 1}, {2 * kBlock, 1}, {2, 1}, {kBlock, 1}, {2 * kBlock, 1}});
  EXPECT_THAT(fetches,
              ElementsAre(Pair(0, 3), Pair(kBlock, 1), Pair(2 * kBlock, 1), Pair(kBlock, 1)));
}

}  // namespace
}  // namespace spillway::pack
