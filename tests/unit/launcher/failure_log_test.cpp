#include "launcher/job/failure_log.hpp"

#include <csignal>

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using Kind = Fault::Kind;

class AFailureLog : public testing::Test {
 protected:
  AFailureLog() {
    ledger_.start_tasks([](Rank) { return SeatGrant{}; });
  }
  static RankFailure exited(Rank rank, int code) { return {rank, kN0, code, {Kind::exited, code}, "tail"}; }
  Outcome outcome() const { return log_.outcome(ledger_); }

  const Plan plan_{{{kN0, {0, 1, 2, 3}}}, std::vector<RankPlan>(4)};
  Ledger ledger_{plan_, nullptr};
  FailureLog log_;
};

TEST(FailureOf, TellsTheStatusAndTheFault) {
  const auto of = [](const wire::RankExit& exit) {
    const RankFailure failure = failure_of(exit, kN0).value();
    return std::pair(failure.status, failure.fault.kind);
  };
  EXPECT_EQ(of({.code = 3}), std::pair(3, Kind::exited));
  EXPECT_EQ(of({.signal = SIGSEGV}), std::pair(139, Kind::signalled));
  EXPECT_EQ(of({.signal = SIGKILL, .cause = Fault{Kind::oom_killed}}), std::pair(137, Kind::oom_killed));
  EXPECT_EQ(of({.mpi_unfinalized = true}), std::pair(1, Kind::no_finalize));
  EXPECT_FALSE(failure_of({}, kN0));
  EXPECT_FALSE(failure_of({.signal = SIGTERM, .ended_by_plaunch = true}, kN0));
}

TEST_F(AFailureLog, AddsOnlyFailuresLikeTheFirstOnceTheJobEnds) {
  log_.add(exited(1, 3), true);
  log_.on_ranks_told(ledger_);
  EXPECT_EQ(outcome().failure.others_ended, 3);
  log_.add(exited(2, 4), false);
  log_.add(exited(3, 3), false);
  log_.add(124, Stalled{}, false);
  EXPECT_EQ(outcome().status, 3);
  const Failure failure = outcome().failure;
  ASSERT_EQ(failure.ranks.size(), 2);
  EXPECT_EQ(failure.ranks[0].stderr_tail, "tail");
  EXPECT_EQ(failure.ranks[1].rank, 3);
  EXPECT_EQ(failure.ranks[1].stderr_tail, "");
  EXPECT_EQ(failure.others_ended, 2);
  EXPECT_FALSE(failure.cause);
}

TEST_F(AFailureLog, NamesARankWhoseEndMayHaveCausedAnAbort) {
  log_.add({0, kN0, 15, {Kind::aborted, 15}}, true);
  log_.add({0, kN0, 1, {Kind::no_finalize}}, false);
  log_.add({1, kN0, 134, {Kind::signalled, SIGABRT}}, false);
  log_.add({2, kN0, 1, {Kind::no_finalize}}, false);
  log_.add({3, kN0, 139, {Kind::signalled, SIGSEGV}}, false);
  EXPECT_EQ(outcome().status, 15);
  const auto rank = [](Rank number) { return testing::Field(&RankFailure::rank, number); };
  EXPECT_THAT(outcome().failure.ranks, ElementsAre(rank(0), rank(2), rank(3)));
}

TEST_F(AFailureLog, TellsWhatEndsAJobThatWentOn) {
  log_.add(exited(1, 3), true);
  log_.add(124, TimedOut{}, true);
  EXPECT_EQ(outcome().status, 3);
  EXPECT_TRUE(std::holds_alternative<TimedOut>(outcome().failure.cause.value()));
}

TEST_F(AFailureLog, BlamesNoRankAfterAnInterrupt) {
  log_.add(130, Signalled{SIGINT}, true);
  log_.add(exited(1, 3), false);
  EXPECT_EQ(outcome().status, 130);
  EXPECT_EQ(log_.failed_ranks(), 0);
}

TEST_F(AFailureLog, KeepsALossThatIsNotFirstApart) {
  log_.add_loss(wire::HostLost{kN0}, {kN0}, true);
  log_.add_loss(wire::HostLost{kN1}, {kN1}, false);
  EXPECT_EQ(outcome().status, 125);
  EXPECT_EQ(std::get<wire::HostLost>(outcome().failure.cause.value()).host, kN0);
  EXPECT_THAT(outcome().later_losses, ElementsAre(testing::Field(&HostFault::host, kN1)));
}

}  // namespace
}  // namespace plaunch
