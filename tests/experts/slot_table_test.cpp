#include "experts/slot_table.h"

#include <gtest/gtest.h>

namespace spillway {
namespace {

// Wants an expert the sooner, the lower its number.
struct ByNumber final : EvictionPolicy {
  void record(size_t /*layer*/, std::span<const float> /*shares*/) override {}
  float expected_wait(ExpertId expert) const override { return static_cast<float>(expert + 1); }
};

class SlotTableTest : public testing::Test {
 protected:
  SlotTableTest() { catalog.add_layer(std::vector<StoredExpert>(4000)); }

  // Holds experts 0 to `slots` - 1.
  std::unique_ptr<SlotTable> full_table(size_t slots) {
    auto table = std::make_unique<SlotTable>(catalog, policy, CacheShape{{{4000, 1, 1, 1}}}, slots);
    table->set_capacity(0, slots);
    for (ExpertId expert = 0; expert < slots; ++expert) admit(*table, expert);
    return table;
  }

  static SlotTable::Lease admit(SlotTable& table, ExpertId expert, bool streaming = false) {
    return table.admit(expert, streaming, [](const SlotTable::Slot&) { return false; });
  }

  ExpertCatalog catalog;
  ByNumber policy;
};

TEST_F(SlotTableTest, EvictsInThePolicysOrderAndNeverWhatWasJustUsed) {
  const auto table = full_table(2000);
  std::vector<SlotTable::Lease> leases;
  leases.push_back(admit(*table, 3000));
  leases.push_back(table->lease(1998));  // the next on the shortlist
  for (ExpertId expert = 3001; expert < 3020; ++expert) leases.push_back(admit(*table, expert));
  for (ExpertId expert = 0; expert < 2000; ++expert) {
    EXPECT_EQ(table->find(expert) != nullptr, expert < 1979 || expert == 1998) << expert;
  }
}

TEST_F(SlotTableTest, APromptsExpertsReplaceEachOther) {
  const auto table = full_table(2000);
  for (ExpertId expert = 3000; expert < 3100; ++expert) admit(*table, expert, true);
  EXPECT_TRUE(table->find(1998));
}

TEST_F(SlotTableTest, APromptWaitsForItsOwnSlotsOnceItHasARingOfThem) {
  const auto table = full_table(2000);
  std::vector<SlotTable::Lease> leases;
  for (ExpertId expert = 3000; expert < 3600; ++expert) {
    if (auto lease = admit(*table, expert, true)) leases.push_back(std::move(lease));
  }
  EXPECT_EQ(leases.size(), table->ring_size(0) + 1);
  EXPECT_TRUE(table->all_leased(0, true));
  EXPECT_FALSE(table->all_leased(0, false));

  leases.clear();
  const auto still_being_read = [](const SlotTable::Slot& slot) { return slot.evict_first; };
  EXPECT_FALSE(table->admit(3600, true, still_being_read));
  EXPECT_FALSE(table->all_leased(0, true));
  EXPECT_TRUE(admit(*table, 3600, true));
  EXPECT_TRUE(table->find(1999 - (table->ring_size(0) + 1)));
}

TEST_F(SlotTableTest, WhatAFasterCacheKeepsLeavesFirst) {
  const auto slower = full_table(10);
  const auto faster = full_table(3);
  slower->yield_to(*faster);
  admit(*faster, 5, true);  // only passing through, in place of 2
  admit(*slower, 20);
  EXPECT_FALSE(slower->find(0)) << "the faster cache will keep it longest";
  admit(*slower, 21);
  for (ExpertId expert = 0; expert < 10; ++expert) {
    EXPECT_EQ(slower->find(expert) != nullptr, expert >= 2) << expert;
  }
}

}  // namespace
}  // namespace spillway
