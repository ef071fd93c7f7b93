#include "state/sequence.h"

#include <gtest/gtest.h>

#include "device/cpu/cpu_device.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

constexpr size_t kPage = 4096;

class SequenceTest : public testing::Test {
 protected:
  StatePool make_pool(size_t fixed_bytes) {
    StateLayout layout;
    layout.add_paged(kPageTokens);
    layout.add_fixed(fixed_bytes);
    return {device, layout, [this](uint64_t bytes) {
              if (bytes > limit) throw Error("no room");
            }};
  }

  static uint8_t& cell(const Sequence& sequence, size_t position) {
    return sequence.paged({}).pages[position / kPageTokens][position % kPageTokens];
  }

  static void append(Sequence& sequence, size_t tokens, uint8_t mark) {
    sequence.reserve(tokens);
    for (size_t i = 0; i < tokens; ++i) cell(sequence, sequence.length() + i) = mark;
    sequence.commit(tokens);
  }

  cpu::CpuDevice device{1, false};
  uint64_t limit = kGiB;
};

TEST_F(SequenceTest, CopiesShareFullPagesAndNeverSeeEachOthersWrites) {
  StatePool pool = make_pool(4);
  Sequence first(pool);
  Sequence second(pool);
  append(first, kPageTokens + 2, 1);
  *first.fixed({}) = 5;
  second.assign(first);
  EXPECT_EQ(pool.bytes(), 4 * kPage);

  append(first, 1, 2);
  append(second, 1, 3);
  *first.fixed({}) = 6;
  EXPECT_EQ(pool.bytes(), 5 * kPage);
  EXPECT_EQ(&cell(first, 0), &cell(second, 0));
  EXPECT_EQ(cell(first, kPageTokens + 1), 1);
  EXPECT_EQ(cell(first, kPageTokens + 2), 2);
  EXPECT_EQ(cell(second, kPageTokens + 2), 3);
  EXPECT_EQ(*second.fixed({}), 5);
}

TEST_F(SequenceTest, OnlyPagedStateRewinds) {
  StatePool paged = make_pool(0);
  Sequence sequence(paged);
  append(sequence, 3 * kPageTokens, 1);
  sequence.truncate(1);
  EXPECT_EQ(paged.bytes(), kPage);

  StatePool recurrent = make_pool(4);
  Sequence other(recurrent);
  append(other, 2, 1);
  *other.fixed({}) = 5;
  EXPECT_THROW(other.truncate(1), std::logic_error);
  other.truncate(0);
  EXPECT_EQ(*other.fixed({}), 0);
}

TEST_F(SequenceTest, GoesOnAfterRoomIsRefused) {
  StatePool pool = make_pool(0);
  Sequence sequence(pool);
  limit = kPage;
  append(sequence, 5, 1);
  EXPECT_ERROR(sequence.reserve(kPageTokens), "no room");
  append(sequence, 5, 2);
  EXPECT_EQ(sequence.length(), 10);
  EXPECT_EQ(cell(sequence, 4), 1);
}

}  // namespace
}  // namespace spillway
