#include "launcher/client/wording.hpp"

#include <csignal>

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using Kind = Fault::Kind;

class TheWording : public testing::Test {
 protected:
  std::string of(const Cause& cause) const { return wording_.of(Failure{cause}); }

  const HostNames names_{Strings{"n0", "n1", "n2"}};
  JobSpec spec_{.description = {.programs = {{{"./a"}, "/work"}}}};
  const Wording wording_{names_, spec_, "lab"};
};

TEST_F(TheWording, FoldsBadHostsByCauseAndTellsWhoTried) {
  const Fault refused{.detail = "refused"};
  EXPECT_EQ(of(BadHosts{{{kN0, {std::nullopt}, {.detail = "reset"}},
                         {kN1, {kN0}, refused},
                         {kN2, {kN0, std::nullopt}, refused}}}),
            "cannot reach n0: reset (tried from here)\n"
            "cannot reach n[1-2]: refused (tried from n0, then from here)");
}

TEST_F(TheWording, FoldsRanksThatFailedAlike) {
  const Fault crash{Kind::signalled, SIGSEGV};
  const Fault too_large{.kind = Kind::over_memory, .amount = 3U << 29, .limit = 1U << 30};
  EXPECT_EQ(
      wording_.of(
          Failure{{}, {{4, kN1, 139, crash}, {0, kN0, 137, too_large}, {5, kN2, 139, crash}}, true, 3}),
      "ranks 4-5 on n[1-2] were killed by SIGSEGV\n"
      "rank 0 on n0 was ended for using 1.5G of memory, above its limit of 1G; ending the other 3 ranks");
}

TEST_F(TheWording, AccountsForEveryTaskOfAQueue) {
  spec_.queue = QueueSpec{4, {"a", "b", "c", "d"}};
  EXPECT_EQ(
      wording_.of(Failure{Signalled{SIGINT}, {{1, kN0, 2, {Kind::exited, 2}}}, true, 1, {0}, 1}),
      "got SIGINT; ending 1 task\n1 of 4 tasks failed\n  task 1 on n0 exited with status 2\n  task 1 is: b\n"
      "task 0 failed and did not get another try\n1 task did not get to run");
}

TEST_F(TheWording, SaysWhyAProgramCannotRun) {
  using wire::Problem;
  EXPECT_EQ(of(CannotRun{{{0, {Problem::not_found, "", true}, {kN0, kN1}},
                          {0, {Problem::no_directory, "denied"}, {kN2}}}}),
            "./a was not found on n[0-1], which has no /work; check the path, or copy it there with "
            "--preload-binary\n"
            "cannot enter /work on n2: denied");
  EXPECT_EQ(of(TooFewDescriptors{{kN1, 0, 64, 10}, 20}),
            "n1 may open only 64 files (ulimit -Hn), which is enough for 10 ranks and not for 20; raise that "
            "limit");
}

TEST_F(TheWording, SaysWhatAJobInAPoolWaitsForOrIsEndedBy) {
  const protocol::Waiting waiting{
      {{{Dimension::Kind::gpus, "GPU"}, 2, 1}, {{Dimension::Kind::memory}, 2U << 30, 1U << 29}}};
  EXPECT_EQ(wording_.of(protocol::Notice(waiting)),
            "waiting in the pool lab for 2 GPUs (1 free) and 2G of memory (512M free)");
  EXPECT_EQ(wording_.of(protocol::Notice(protocol::Waiting{})),
            "waiting in the pool lab for enough room on the same hosts");
  EXPECT_EQ(of(PoolEnded{true}), "the allocation of the pool lab has ended");
}

TEST_F(TheWording, ShowsProgressUntilTheRanksRunOrTheQueueIsDone) {
  using protocol::Progress;
  EXPECT_EQ(wording_.of(Progress{}), "waiting for room");
  EXPECT_EQ(wording_.of(Progress{Phase::waiting, false, 3, 1, {kN1, kN2}}),
            "1 of 3 hosts ready; waiting for n[1-2]");
  EXPECT_EQ(wording_.of(Progress{Phase::preparing, false, 3, 3, {kN2}}),
            "2 of 3 hosts ready; waiting for n2");
  const Progress running{.phase = Phase::running, .ranks = 8, .running = 2, .waiting = 4, .failed = 1};
  EXPECT_EQ(wording_.of(running), "");
  spec_.queue = QueueSpec{8};
  EXPECT_EQ(wording_.of(running), "[######                  ] 2/8 tasks done, 2 running, 1 failed");
}

TEST_F(TheWording, FoldsLaterLosses) {
  const Fault reset{.detail = "reset"};
  EXPECT_THAT(wording_.later_losses({.later_losses = {{kN1, reset}, {std::nullopt, reset}, {kN2, reset}}}),
              ElementsAre("also lost the head daemon: reset", "also lost n[1-2]: reset"));
}

TEST_F(TheWording, RepeatsOnlyARanksLastEightLines) {
  EXPECT_EQ(wording_.last_words({.rank = 3, .stderr_tail = "a\nb\nc\nd\ne\nf\ng\nh\ni\n"}),
            "the last that rank 3 wrote to stderr:\n  [3] b\n  [3] c\n  [3] d\n  [3] e\n  [3] f\n  [3] g\n  "
            "[3] h\n  [3] i");
}

TEST(Printable, DropsEscapeSequencesAndControlCharacters) {
  EXPECT_EQ(printable("\x1b[1;31mred\x1b[0m\té\x7f\x1b["), "red é ");
}

}  // namespace
}  // namespace plaunch
