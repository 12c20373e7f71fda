#include "launcher/job/host_rests.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

class TwoHosts : public testing::Test {
 protected:
  TwoHosts() {
    for (const HostId host : {kN0, kN1}) rests_.add_seat(host);
  }
  void fail(HostId host, int times) {
    for (; times > 0; --times) rests_.on_failure(host, next_task_++, &fault_, now_);
  }
  bool admits(HostId host) const { return rests_.admits(host, false); }

  HostRests rests_;
  Fault fault_;
  Instant now_;
  Rank next_task_ = 0;
};

TEST_F(TwoHosts, OneIsHeldBeforeAnyVerdictAndRestedOnceTheOtherSucceeds) {
  fail(kN1, 2);
  EXPECT_TRUE(admits(kN1));
  fail(kN1, 1);
  EXPECT_FALSE(admits(kN1));
  EXPECT_TRUE(rests_.admits(kN1, true));
  EXPECT_FALSE(rests_.has_other_than(kN0));
  EXPECT_THAT(rests_.take_verdicts(), IsEmpty());
  rests_.on_success(kN0);
  const auto verdicts = rests_.take_verdicts();
  ASSERT_EQ(verdicts.size(), 1);
  EXPECT_THAT(verdicts[0].tasks, ElementsAre(0, 1, 2));
  EXPECT_FALSE(rests_.admits(kN1, true));
}

TEST_F(TwoHosts, BothGoOnWhenEveryTaskFails) {
  for (int round = 0; round < 10; ++round) {
    for (const HostId host : {kN0, kN1}) fail(host, 1);
    EXPECT_TRUE(admits(kN0) && admits(kN1));
  }
  EXPECT_THAT(rests_.take_verdicts(), IsEmpty());
}

TEST_F(TwoHosts, ARestedOneGetsATaskAtGrowingIntervalsAndASuccessClearsIt) {
  rests_.on_success(kN0);
  fail(kN1, 3);
  for (const Millis pause : {10s, 20s, 40s}) {
    EXPECT_EQ(rests_.deadline(), now_ += pause);
    rests_.on_time(now_);
    EXPECT_TRUE(admits(kN1));
    rests_.on_start(kN1);
    EXPECT_FALSE(admits(kN1));
    fail(kN1, 1);
  }
  rests_.on_success(kN1);
  EXPECT_TRUE(admits(kN1));
  EXPECT_FALSE(rests_.deadline());
}

TEST_F(TwoHosts, TheLastOneIsNeverHeld) {
  rests_.on_success(kN0);
  fail(kN1, 3);
  rests_.remove(kN0);
  EXPECT_TRUE(admits(kN1));
}

}  // namespace
}  // namespace plaunch
