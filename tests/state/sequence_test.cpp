#include "state/sequence.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "device/cpu/cpu_device.h"
#include "device/cuda/open.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

constexpr size_t kPage = 4096;

struct CountingBudget final : StateBudget {
  void take(uint64_t more) override {
    if (bytes + more > limit) throw Error("no room");
    bytes += more;
  }
  void give_back(uint64_t less) override { bytes -= less; }
  bool free_more() override { return false; }

  uint64_t bytes = 0;
  uint64_t limit = kGiB;
};

class SequenceTest : public testing::Test {
 protected:
  std::array<StatePool, 1> make_pool(size_t recurrent_bytes) {
    StateLayout layout;
    layout.add_kv_cache(kPageTokens);
    layout.add_recurrent(recurrent_bytes);
    return {StatePool(device, layout, budget)};
  }

  static uint8_t& cell(const Sequence& sequence, size_t position) {
    return sequence.kv_pages({}).pages[position / kPageTokens][position % kPageTokens];
  }

  static void append(Sequence& sequence, size_t tokens, uint8_t mark) {
    sequence.reserve(tokens);
    for (size_t i = 0; i < tokens; ++i) cell(sequence, sequence.length() + i) = mark;
    sequence.commit(tokens);
  }

  cpu::CpuDevice device{1, false};
  CountingBudget budget;
};

TEST_F(SequenceTest, CopiesShareFullPagesAndNeverSeeEachOthersWrites) {
  auto pool = make_pool(4);
  Sequence first(pool);
  Sequence second(pool);
  append(first, kPageTokens + 2, 1);
  *first.recurrent({}) = 5;
  second.assign(first);
  EXPECT_EQ(budget.bytes, 4 * kPage);

  append(first, 1, 2);
  append(second, 1, 3);
  *first.recurrent({}) = 6;
  EXPECT_EQ(budget.bytes, 5 * kPage);
  EXPECT_EQ(&cell(first, 0), &cell(second, 0));
  EXPECT_EQ(cell(first, kPageTokens + 1), 1);
  EXPECT_EQ(cell(first, kPageTokens + 2), 2);
  EXPECT_EQ(cell(second, kPageTokens + 2), 3);
  EXPECT_EQ(*second.recurrent({}), 5);
}

TEST_F(SequenceTest, OnlyPagedStateRewinds) {
  auto kv_pages = make_pool(0);
  Sequence sequence(kv_pages);
  append(sequence, 3 * kPageTokens, 1);
  sequence.truncate(1);
  EXPECT_EQ(budget.bytes, kPage);

  auto recurrent = make_pool(4);
  Sequence other(recurrent);
  append(other, 2, 1);
  *other.recurrent({}) = 5;
  EXPECT_THROW(other.truncate(1), std::logic_error);
  other.truncate(0);
  EXPECT_EQ(*other.recurrent({}), 0);
}

TEST_F(SequenceTest, GoesOnAfterRoomIsRefused) {
  auto pool = make_pool(0);
  Sequence sequence(pool);
  budget.limit = kPage;
  append(sequence, 5, 1);
  EXPECT_ERROR(sequence.reserve(kPageTokens), "no room");
  append(sequence, 5, 2);
  EXPECT_EQ(sequence.length(), 10);
  EXPECT_EQ(cell(sequence, 4), 1);
}

TEST_F(SequenceTest, PagesShareAllocationsWhereThoseAreCoarse) {
  constexpr size_t kOddPage = 2 * kMiB + kMiB / 2;
  const auto gpu = cuda::open(false);
  StateLayout layout;
  layout.add_kv_cache(kOddPage);
  std::array pools{StatePool(*gpu, layout, budget)};
  Sequence sequence(pools);
  sequence.reserve(8 * kPageTokens);
  sequence.commit(8 * kPageTokens);
  EXPECT_EQ(budget.bytes, 8 * kOddPage);

  sequence.truncate(3 * kPageTokens);
  sequence.reserve(kPageTokens);
  EXPECT_EQ(budget.bytes, 4 * kOddPage);
  const auto pages = sequence.kv_pages({}).pages;
  EXPECT_EQ(std::set(pages.begin(), pages.end()).size(), 4);
}

}  // namespace
}  // namespace spillway
