#include "launcher/job/ledger.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

/// A ledger with two seats on host 5 and one on host 7. Only this class knows the messages.
class ALedger : public testing::Test {
 protected:
  void queue(uint32_t tasks, uint32_t retries, Strings commands = {}) {
    queue_ = {tasks, std::move(commands), retries};
    ledger_ = Ledger(plan_, &queue_);
  }
  bool exits(Rank rank, int code) { return ledger_.record({.rank = rank, .code = code}); }
  bool is_spared(Rank rank) {
    return ledger_.record({.rank = rank, .ended_by_plaunch = true, .never_started = true});
  }

  /// Every task that can start now, as "task at host.seat".
  std::string starts(std::optional<Rank> refused_seat = {}) {
    Strings tasks;
    const auto lease = [&](Rank seat) {
      return seat == refused_seat ? std::nullopt : std::optional(SeatGrant{});
    };
    for (const wire::Task& task : ledger_.start_tasks(lease)) {
      tasks.push_back(formatted("{} at {}.{}", task.rank, uint32_t{task.host}, uint32_t{task.seat}));
      for (const std::string& argument : task.arguments) tasks.back() += " " + argument;
    }
    return joined(tasks, " | ");
  }
  std::string states() const {
    Strings texts;
    for (const Ledger::Entry& entry : ledger_.entries()) {
      const Strings names{"waiting", "running", formatted("ended {}", entry.code), "lost", "never started"};
      texts.push_back(names.at(static_cast<size_t>(entry.state)));
    }
    return joined(texts, " | ");
  }

  const Plan plan_{{{HostId{5}, {0, 1}}, {HostId{7}, {2}}}, {{0, 0}, {0, 1}, {1, 0}}};
  QueueSpec queue_;
  Ledger ledger_{plan_, nullptr};
};

TEST_F(ALedger, RecordsEachRanksEndOnce) {
  EXPECT_EQ(starts(), "0 at 5.0 | 1 at 5.1 | 2 at 7.0");
  EXPECT_TRUE(exits(2, 3));
  EXPECT_FALSE(exits(2, 4));
  EXPECT_TRUE(is_spared(0));
  EXPECT_EQ(states(), "never started | running | ended 3");
  EXPECT_EQ(ledger_.running(), 1);
  EXPECT_THAT(ledger_.busy_hosts(), ElementsAre(5));
}

TEST_F(ALedger, LosesOnlyWhatStillRanOnTheHost) {
  starts();
  exits(0, 0);
  EXPECT_TRUE(ledger_.lose({HostId{5}}));
  EXPECT_FALSE(exits(1, 0));
  EXPECT_EQ(states(), "ended 0 | lost | running");
  EXPECT_EQ(ledger_.running(), 1);
}

TEST_F(ALedger, GivesAFreedSeatToTheNextTask) {
  queue(5, 0, {"a", "b", "c", "d", "e"});
  EXPECT_EQ(starts(), "0 at 5.0 -c a | 1 at 5.1 -c b | 2 at 7.0 -c c");
  exits(2, 0);
  EXPECT_EQ(starts(), "3 at 7.0 -c d");
  EXPECT_EQ(ledger_.host_of(3), 7);
  EXPECT_EQ(states(), "running | running | ended 0 | running | waiting");
}

TEST_F(ALedger, PassesOverASeatThatIsRefusedOrLost) {
  queue(4, 0);
  EXPECT_EQ(starts(2), "0 at 5.0 | 1 at 5.1");
  EXPECT_FALSE(ledger_.lose({HostId{7}}));
  EXPECT_EQ(starts(), "");
  EXPECT_EQ(states(), "running | running | waiting | waiting");
}

TEST_F(ALedger, PutsAFailedTaskLastUntilItsTriesAreUsed) {
  queue(4, 1);
  starts();
  exits(0, 1);
  EXPECT_TRUE(ledger_.retry(0, HostId{5}));
  EXPECT_EQ(ledger_.waiting(), 2);
  EXPECT_THAT(ledger_.awaiting_retry(), ElementsAre(0));
  exits(2, 0);
  EXPECT_EQ(starts(), "3 at 5.0 | 0 at 7.0");
  exits(0, 1);
  EXPECT_FALSE(ledger_.retry(0, HostId{7}));
}

TEST_F(ALedger, KeepsARetryOffItsHostWhileThereIsAnother) {
  queue(3, 1);
  starts();
  exits(0, 1);
  ledger_.retry(0, HostId{5});
  const auto any_seat = [](Rank) { return SeatGrant{}; };
  EXPECT_THAT(ledger_.start_tasks(any_seat, [](HostId) { return true; }), IsEmpty());
  EXPECT_EQ(ledger_.start_tasks(any_seat, [](HostId) { return false; }).size(), 1);
}

TEST_F(ALedger, LosesATaskWithAnyOfItsHosts) {
  const Plan plan{{{HostId{5}, {0, 1, 2}}, {HostId{7}, {3}}}, {{0, 0}, {0, 1}, {0, 2}, {1, 0}}};
  queue_ = {.tasks = 3, .ranks_per_task = 2};
  ledger_ = Ledger(plan, &queue_);
  EXPECT_EQ(starts(), "0 at 5.0 | 1 at 5.2");
  std::vector<Rank> lost;
  ledger_.lose({HostId{7}}, &lost);
  EXPECT_THAT(lost, ElementsAre(1));
  exits(0, 0);
  EXPECT_EQ(starts(), "2 at 5.0");
}

}  // namespace
}  // namespace plaunch
