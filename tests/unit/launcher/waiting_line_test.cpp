#include "launcher/control/waiting_line.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

constexpr Ticket kFirst{1};
constexpr Ticket kSecond{2};
constexpr Ticket kThird{3};

class AWaitingLine : public testing::Test {
 protected:
  void starts(Ticket job, HostId host, uint32_t times = WaitingLine::kMostPasses) {
    for (uint32_t i = 0; i < times; ++i) line_.on_started(job, {host});
  }

  const Claim wanted_{kN0, {0, 1}};
  WaitingLine line_;
};

TEST_F(AWaitingLine, ReservesForAJobThatWasPassedTooOften) {
  line_.wait(kSecond, {wanted_});
  starts(kThird, kN0, WaitingLine::kMostPasses - 1);
  EXPECT_EQ(line_.reserved_against(kThird), std::nullopt);
  starts(kThird, kN0, 1);
  EXPECT_EQ(line_.reserved_against(kThird), kSecond);
  EXPECT_THAT(line_.reservation(kSecond, kN0), testing::Pointee(wanted_));
  EXPECT_EQ(line_.reservation(kSecond, kN1), nullptr);
  EXPECT_EQ(line_.reserved_against(kSecond), std::nullopt);
  EXPECT_EQ(line_.reserved_against(kFirst), std::nullopt);
}

TEST_F(AWaitingLine, CountsNeitherEarlierJobsNorOtherHosts) {
  line_.wait(kSecond, {wanted_});
  starts(kFirst, kN0);
  starts(kThird, kN1);
  EXPECT_EQ(line_.reserved_against(kThird), std::nullopt);
}

TEST_F(AWaitingLine, HandsTheReservationOnWhenItsOwnerLeaves) {
  line_.wait(kFirst, {wanted_});
  line_.wait(kSecond, {wanted_});
  starts(kThird, kN0);
  EXPECT_EQ(line_.reserved_against(kThird), kFirst);
  const uint64_t version = line_.version();
  line_.leave(kFirst);
  EXPECT_NE(line_.version(), version);
  EXPECT_EQ(line_.reserved_against(kThird), kSecond);
}

TEST_F(AWaitingLine, KeepsTheTurnButNoRoomWhileAJobWaitsForAHost) {
  line_.wait(kFirst, {wanted_});
  starts(kThird, kN0);
  const uint64_t version = line_.version();
  line_.wait(kFirst, {});
  EXPECT_NE(line_.version(), version);
  EXPECT_EQ(line_.reserved_against(kThird), std::nullopt);
  line_.wait(kFirst, {wanted_});
  EXPECT_EQ(line_.reserved_against(kThird), kFirst);
}

}  // namespace
}  // namespace plaunch
