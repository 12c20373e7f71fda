#include <gmock/gmock.h>

#include "common/values/environment.hpp"
#include "tests/sim/scenario.hpp"

namespace plaunch::sim {
namespace {

using testing::Each;
using testing::IsEmpty;

uint64_t setting(std::string_view variable, uint64_t otherwise) {
  return to_number<uint64_t>(value_of(own_environment(), variable)).value_or(otherwise);
}

class EveryHostCount : public testing::TestWithParam<uint32_t> {};

TEST_P(EveryHostCount, StartsEachHostOnceAndEnds) {
  for (uint32_t hosts = 1; hosts <= 300; ++hosts) {
    for (const uint32_t window : {1U, 2U, 3U + hosts % 61, 128U}) {
      const Summary summary = simulate({.seed = hosts,
                                        .hosts = hosts,
                                        .spawn = {.radix = GetParam(), .max_concurrent = window},
                                        .lines_per_rank = 0});
      SCOPED_TRACE(formatted("{} hosts, window {}", hosts, window));
      ASSERT_THAT(summary.violations, IsEmpty());
      ASSERT_THAT(summary.daemons_started, Each(1));
      ASSERT_EQ(summary.most_children, std::min(hosts, GetParam()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Radix, EveryHostCount, testing::Values(1, 2, 3, 64, SpawnOptions::kFlat));

TEST(Simulation, SeededFaults) {
  const uint64_t first = setting("PLAUNCH_SIM_FIRST_SEED", 0);
  const uint64_t end = first + setting("PLAUNCH_SIM_SEEDS", 1000);
  std::map<int, uint64_t> statuses;
  std::map<std::string, uint64_t> seen;
  for (uint64_t seed = first; seed < end; ++seed) {
    const Summary summary = simulate(random_scenario(seed));
    ASSERT_THAT(summary.violations, IsEmpty())
        << "to repeat: PLAUNCH_SIM_FIRST_SEED=" << seed << " PLAUNCH_SIM_SEEDS=1\n"
        << summary.error;
    ++statuses[summary.status];
    seen["a job that waited"] += summary.jobs_that_waited > 0 ? 1 : 0;
    seen["a restart"] += summary.restarts > 0 ? 1 : 0;
    seen["a host that was added again"] += std::ranges::max(summary.daemons_started) > 1 ? 1 : 0;
  }
  for (const int status : {0, 3, 125, 130})
    EXPECT_GE(statuses[status], (end - first) / 200) << "too few runs end in " << status;
  for (const auto& [what, runs] : seen) EXPECT_GE(runs, (end - first) / 200) << "too few runs have " << what;
}

TEST(Simulation, DeathOrCutAtEveryStep) {
  Scenario scenario{.hosts = 6, .spawn = {.radix = 2}, .lines_per_rank = 2, .fences = 1, .stdin_bytes = 10};
  const uint64_t events = simulate(scenario).events;
  for (uint64_t event = 0; event <= events; ++event) {
    for (const auto kind : {Mishap::Kind::daemon_dies, Mishap::Kind::host_is_cut_off, Mishap::Kind::head_dies,
                            Mishap::Kind::launcher_dies, Mishap::Kind::interrupt}) {
      for (const uint32_t host : {0U, 1U}) {
        scenario.mishaps = {{kind, host, event}};
        ASSERT_THAT(simulate(scenario).violations, IsEmpty())
            << "kind " << static_cast<int>(kind) << ", host " << host << ", event " << event;
      }
    }
  }
}

TEST(Simulation, APoolSurvivesAMishapAtEveryStep) {
  using Kind = Mishap::Kind;
  Scenario scenario{
      .hosts = 3,
      .lifetime = Lifetime::pool,
      .spawn = {.radix = 1},
      .slots = 2,
      .cores = 2,
      .fences = 1,
      .jobs = {{.count = 3, .restarts = 1}, {.count = 6, .file_pieces = 2}, {.count = 5, .is_queue = true}}};
  const uint64_t events = simulate(scenario).events;
  for (uint64_t event = 0; event <= events; ++event) {
    for (const auto kind :
         {Kind::daemon_dies, Kind::host_is_cut_off, Kind::head_dies, Kind::launcher_dies, Kind::interrupt,
          Kind::daemon_is_signalled, Kind::client_dies, Kind::pool_is_stopped}) {
      scenario.mishaps = {{kind, 1, event}};
      ASSERT_THAT(simulate(scenario).violations, IsEmpty())
          << "kind " << static_cast<int>(kind) << ", event " << event;
    }
  }
}

TEST(Simulation, AnInterruptDoesNotHideAnEarlierFailureToCollect) {
  Scenario scenario{.hosts = 3, .jobs = {{.copies = true}}};
  const uint64_t events = simulate(scenario).events;
  for (uint64_t event = 0; event <= events; event += 3) {
    scenario.mishaps = {{Mishap::Kind::daemon_dies, 1, event}, {Mishap::Kind::interrupt, 0, event + 40}};
    ASSERT_THAT(simulate(scenario).violations, IsEmpty()) << "event " << event;
  }
}

TEST(Simulation, TheHeadHearsFromItsChildrenAndNotFromEveryHost) {
  const auto head_messages = [](uint32_t hosts) {
    return simulate({.hosts = hosts, .spawn = {.radix = 8}}).head_messages;
  };
  EXPECT_LT(head_messages(4680), 2 * head_messages(8));
}

TEST(Simulation, BadHostsDoNotTakeTheirSharesWithThem) {
  const Summary summary =
      simulate({.hosts = 20,
                .spawn = {.radix = 2},
                .answers = {{0, Answer::refuses}, {1, Answer::refuses}, {11, Answer::denies_login}}});
  EXPECT_EQ(summary.error,
            "cannot reach n[0-1]: refused (tried from here)\ncannot reach n11: denied (tried from n10, then "
            "from here)");
  EXPECT_EQ(std::ranges::count(summary.daemons_started, 1), 17);
}

TEST(Simulation, HandBackStaysWithinOneDeadline) {
  const Summary summary = simulate({.hosts = 3, .spawn = {.radix = 1}, .answers = {{1, Answer::hangs}}});
  EXPECT_THAT(summary.error, testing::HasSubstr("n1: timed out after 30 s"));
  EXPECT_LT(summary.took, 31s);
  EXPECT_EQ(summary.daemons_started[2], 1);
}

TEST(Simulation, OneSeedGivesOneRun) {
  for (uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_EQ(simulate(random_scenario(seed)).events, simulate(random_scenario(seed)).events);
}

}  // namespace
}  // namespace plaunch::sim
