#include "orted/ranks/lingering.hpp"

#include <functional>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class ALingering : public testing::Test {
 protected:
  /// Looks every 50 ms, and returns when the leftovers' time is up.
  Millis time_given(const std::function<void(Millis)>& meanwhile = [](Millis) {}) {
    for (Millis now = 0ms;; now += 50ms) {
      meanwhile(now);
      if (!lingering_.goes_on(leftovers_, time_held_, Instant(now))) return now;
    }
  }

  Lingering lingering_{10s, 1h, Instant()};
  std::vector<Lingering::Leftover> leftovers_{{1, "sort"}, {2, "tee"}};
  Millis time_held_ = 1h;
};

TEST_F(ALingering, EndsIdleDaemonsSoonAndSilently) {
  EXPECT_EQ(time_given([&](Millis now) { leftovers_[0].is_busy = now == 0ms; }), 200ms);
  EXPECT_THAT(lingering_.still_working(), IsEmpty());
}

TEST_F(ALingering, GivesOneThatIsStillTheRanksTheGraceTimeAndNamesIt) {
  leftovers_[1].is_the_ranks = true;
  EXPECT_EQ(time_given(), 10s);
  EXPECT_THAT(lingering_.still_working(), ElementsAre("tee"));
}

TEST_F(ALingering, WaitsForAllWhileAnyMakesProgress) {
  EXPECT_EQ(time_given([&](Millis now) { leftovers_[0].progress += now <= 3s ? 1 : 0; }), 3200ms);
  EXPECT_THAT(lingering_.still_working(), IsEmpty());
}

TEST_F(ALingering, NamesOnlyThoseThatWorkAtTheEndOfTheGraceTime) {
  leftovers_[1].is_busy = true;
  EXPECT_EQ(time_given(), 10s);
  EXPECT_THAT(lingering_.still_working(), ElementsAre("tee"));
}

TEST_F(ALingering, DoesNotCountTheTimeThatOurReaderTakes) {
  leftovers_[0].is_busy = true;
  EXPECT_EQ(time_given([&](Millis now) { time_held_ = 1h + now * 9 / 10; }), 100s);
}

TEST_F(ALingering, TakesNoneForIdleWhileOurReaderBlocks) {
  EXPECT_EQ(time_given([&](Millis now) { time_held_ = 1h + std::min<Millis>(now, 60s); }), 60200ms);
}

}  // namespace
}  // namespace plaunch
