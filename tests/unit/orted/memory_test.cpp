#include "orted/ranks/memory.hpp"

#include <unistd.h>

#include <deque>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr RankSerial kRank{7};

/// The use of a rank with two processes and a ceiling of 120, or zero if it is within that.
uint64_t use_above_ceiling(std::deque<uint64_t> readings) {
  std::vector<Descendant> processes(2);
  for (size_t i = 0; i < processes.size(); ++i) {
    processes[i].pid = static_cast<pid_t>(i + 1);
    processes[i].serial = kRank;
    processes[i].rss = 100;
  }
  return find_over_ceiling(processes, {{kRank, 120}}, [&](pid_t) {
    const uint64_t reading = readings.at(0);
    readings.pop_front();
    return reading;
  })[kRank];
}

TEST(Memory, PagesThatChangeHandsWhileTheyAreCountedCountOnce) {
  EXPECT_EQ(use_above_ceiling({50, 100, 0, 100}), 0U) << "the first process ends";
  EXPECT_EQ(use_above_ceiling({100, 50, 50, 50}), 0U) << "a fork finishes";
  EXPECT_EQ(use_above_ceiling({100, 100, 100, 100}), 200U);
}

TEST(Memory, AProcessThatHasEndedUsesNone) {
  EXPECT_GT(proportional_size(getpid()), 0U);
  EXPECT_EQ(proportional_size(INT32_MAX), 0U);
}

}  // namespace
}  // namespace plaunch
