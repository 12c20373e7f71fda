#include "launcher/job/ending.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

TEST(Ending, AnnouncesOnceAndFindsTheRanksOverdueOnce) {
  Ending ending(10s);
  EXPECT_EQ(ending.deadline(), std::nullopt);
  ending.on_ranks_told(kStart);
  EXPECT_FALSE(ending.announces(kStart + 999ms));
  EXPECT_TRUE(ending.announces(kStart + 1s));
  EXPECT_FALSE(ending.announces(kStart + 1s));
  EXPECT_EQ(ending.deadline(), kStart + 14s);
  EXPECT_TRUE(ending.finds_ranks_overdue(kStart + 14s));
  EXPECT_FALSE(ending.finds_ranks_overdue(kStart + 14s));
  EXPECT_FALSE(ending.must_leave(kStart + 1h));
}

TEST(Ending, FindsNoRanksOverdueThatAreGone) {
  Ending ending(10s);
  ending.on_ranks_told(kStart);
  ending.on_ranks_gone();
  EXPECT_FALSE(ending.finds_ranks_overdue(kStart + 1h));
}

TEST(Ending, LeavesAtTheSoonestTimeThatWasAskedFor) {
  Ending ending(10s);
  ending.make_urgent(kStart, 15s);
  EXPECT_TRUE(ending.is_urgent());
  ending.make_urgent(kStart + 20s);
  EXPECT_EQ(ending.deadline(), kStart + 29s);
  ending.cut_short(kStart + 21s);
  EXPECT_FALSE(ending.must_leave(kStart + 22s));
  EXPECT_TRUE(ending.must_leave(kStart + 23s));
}

TEST(Ending, DoesNotCountTheTimeThatItWasStopped) {
  Ending ending(10s);
  ending.on_ranks_told(kStart);
  ending.make_urgent(kStart);
  ending.on_resumed(kStart + 60s);
  EXPECT_TRUE(ending.announces(kStart + 60s));
  EXPECT_EQ(ending.deadline(), kStart + 74s);
}

}  // namespace
}  // namespace plaunch
