#include "launcher/job/mpi_start.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(MpiStart, RefusesTwoProtocolsOnlyWithinOneStartUp) {
  MpiStart start;
  EXPECT_TRUE(start.on_waiting({1, true}));
  EXPECT_TRUE(start.on_waiting({1, true}));
  EXPECT_FALSE(start.on_waiting({1, false}));
  EXPECT_TRUE(start.on_waiting({2, false}));
}

TEST(MpiStart, FindsTheRankThatEndedWithoutIt) {
  MpiStart start;
  start.on_exit({.rank = 3});
  EXPECT_EQ(start.absent_rank(), std::nullopt);
  start.on_waiting({1});
  start.on_exit({.rank = 4, .mpi_sessions = 1});
  EXPECT_EQ(start.absent_rank(), 3);
}

TEST(MpiStart, MissesARankOnlyInAStartUpThatItNeverReached) {
  MpiStart start;
  start.on_waiting({1});
  start.on_exit({.rank = 3, .mpi_sessions = 1});
  EXPECT_EQ(start.absent_rank(), std::nullopt);
  start.on_waiting({2});
  EXPECT_EQ(start.absent_rank(), 3);
}

}  // namespace
}  // namespace plaunch
