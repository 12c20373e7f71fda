#include "launcher/job/job.hpp"

#include <csignal>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr size_t kHalfWindow = SendWindow::kSize / 2;

/// A job on n0, n1 and n2, with a rank on each of the first two good hosts, that writes down what it does.
/// Only this class knows the messages.
class AJob : public testing::Test, Job::World {
 protected:
  void begin() { job_.emplace(static_cast<Job::World&>(*this), hosts_, spec_, now_); }
  void ready(std::initializer_list<HostId> hosts) {
    for (const HostId host : hosts) hear(wire::Ready{.host = host, .programs = {{}}, .rank_limit = 1});
  }
  /// Brings it to where the ranks run, and forgets what that took.
  void run() {
    begin();
    ready({0, 1, 2});
    did();
  }
  void unreachable(HostId host) { hear(wire::HostFailed{host, {}, "refused"}); }
  void loses(HostId host, std::vector<HostId> below = {}) {
    hear(wire::HostLost{host, kHead, "reset", std::move(below)});
  }
  void loses_head() { job_->on_head_lost("crashed", now_); }
  void consumes(HostId host, uint64_t total) { hear(wire::Consumed{host, total}); }
  void takes_pieces(HostId host, uint64_t count) { consumes(host, count * (kHalfWindow + 1)); }
  void types(size_t size) { job_->on_input(std::string(size, 'x'), now_); }
  void prints(Rank rank, const std::string& text) { hear(wire::Output{.rank = rank, .data = text}); }
  void written() { job_->on_written(std::exchange(unwritten_, 0), now_); }
  void output_fails(int status, const std::string& text) { job_->on_output_failure(status, text, now_); }
  void exits(Rank rank, int code) { hear(wire::RankExit{.rank = rank, .code = code}); }
  void exits_inside_mpi(Rank rank) {
    hear(wire::RankExit{.rank = rank, .mpi_sessions = 1, .mpi_unfinalized = true});
  }
  void exits_after_mpi(Rank rank) { hear(wire::RankExit{.rank = rank, .mpi_sessions = 1}); }
  void is_ended(Rank rank) {
    hear(wire::RankExit{.rank = rank, .signal = SIGTERM, .ended_by_plaunch = true});
  }
  void mpich_waits() { hear(wire::MpiWaiting{1, false}); }
  void open_mpi_waits() { hear(wire::MpiWaiting{1, true}); }
  void shows_stack(HostId host, const std::string& frame) {
    hear(wire::Inspection{host, {{.rank = host, .frames = {frame}}}});
  }
  void tree_is_done() { hear(wire::Done{}); }
  void gets(int signal) { job_->on_signal(signal, now_); }
  void pass(Millis span) {
    const Instant end = now_ + span;
    while (has_passed(job_->deadline(), end)) {
      now_ = std::max(now_, *job_->deadline());
      if (!head_is_silent_) job_->heard_head();
      job_->on_time(now_);
    }
    now_ = end;
  }

  void queue(uint32_t tasks, uint32_t retries) { spec_.queue = {tasks, {}, retries}; }
  void time_out_after(Millis span) {
    spec_.end.timeout = span;
    spec_.ends_at = now_ + span;
  }

  /// What it has done since the last call.
  std::string did() { return joined(std::exchange(log_, {}), " | "); }
  std::string result() const {
    if (job_->phase() != Job::Phase::over) return "not over";
    return formatted("status {}{}", job_->outcome().status,
                     job_->outcome().may_restart ? ", may restart" : "");
  }

  JobSpec spec_{.contacted = {0, 1, 2},
                .setup = wire::Setup{},
                .heartbeat_timeout = 80s,
                .stdin_target = {StdinTarget::Kind::none}};
  int file_pieces_ = 0;
  bool head_is_silent_ = false;

 private:
  void hear(wire::Message message) { job_->on_message(std::move(message), now_); }

  static std::string text_of(const wire::Setup&) { return "setup"; }
  static std::string text_of(const wire::Prepare&) { return "prepare"; }
  static std::string text_of(const wire::FilePiece&) { return "piece"; }
  static std::string text_of(const wire::Inspect&) { return "inspect"; }
  static std::string text_of(const wire::Finish&) { return "finish"; }
  static std::string text_of(const wire::RunTask& task) {
    return formatted("task {} on n{}", task.task, task.host);
  }
  static std::string text_of(const wire::Signal& signal) {
    return (signal.ends_job ? "end by " : "pass ") + signal_name(signal.number);
  }
  static std::string text_of(const wire::Input& input) {
    return formatted("{} to {}", input.data.empty() ? "eof" : "input",
                     input.host == kHead ? "all" : formatted("n{}", input.host));
  }
  static std::string text_of(const wire::Start& start) {
    std::string text = "start";
    for (const auto& host : start.hosts) text += formatted(" n{}", host.host);
    return text;
  }
  static std::string text_of(const auto&) { return "another message"; }

  void send(wire::Message message) override {
    log_.push_back(std::visit([](const auto& each) { return text_of(each); }, message));
  }
  void say(const std::string& text) override { log_.push_back("say " + text); }
  void read_input() override { log_.emplace_back("read"); }
  void write(wire::Output output) override {
    unwritten_ += wire::cost_of(output);
    log_.push_back(formatted("write {}: {}", output.rank, output.data));
  }
  std::optional<wire::FilePiece> next_file_piece() override {
    if (file_pieces_-- <= 0) return std::nullopt;
    return wire::FilePiece{.data = std::string(kHalfWindow, 'x')};
  }
  Plan make_plan(const Roster& roster) override {
    const std::vector<HostId> good = roster.in_state(Roster::State::ready);
    const auto unbound = std::make_shared<std::vector<Binding>>(1);
    return {{{good.at(0), {0}, unbound}, {good.at(1), {1}, unbound}}, {{.node = 0}, {.node = 1}}};
  }

  const Hosts hosts_{{.label = "n0"}, {.label = "n1"}, {.label = "n2"}};
  Instant now_;
  uint64_t unwritten_ = 0;
  Strings log_;
  std::optional<Job> job_;
};

TEST_F(AJob, StartsWhenAllAreReadyAndIsOverWhenAllIsWritten) {
  begin();
  ready({0, 1});
  EXPECT_EQ(did(), "setup | prepare");
  ready({2});
  prints(1, "hello");
  exits(1, 0);
  EXPECT_EQ(did(), "start n0 n1 | write 1: hello");
  exits(0, 0);
  tree_is_done();
  EXPECT_EQ(did(), "finish");
  EXPECT_EQ(result(), "not over");
  written();
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, StartsNothingIfAHostIsBad) {
  begin();
  unreachable(0);
  ready({1, 2});
  tree_is_done();
  EXPECT_EQ(did(), "setup | prepare | finish | say cannot reach n0: refused");
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, SkipsABadHostIfAskedTo) {
  spec_.skip_bad_hosts = true;
  begin();
  unreachable(0);
  ready({1, 2});
  EXPECT_EQ(did(), "setup | prepare | say skipping n0: refused | start n1 n2");
}

TEST_F(AJob, CannotSkipEveryHost) {
  spec_.skip_bad_hosts = true;
  begin();
  loses(0, {1, 2});
  tree_is_done();
  EXPECT_EQ(did(),
            "setup | prepare | finish | say cannot reach n0: reset (tried from here)\n"
            "cannot reach n[1-2]: the way there was through n0, which was lost");
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, StagesFilesAtThePaceOfTheSlowestHost) {
  file_pieces_ = 3;
  begin();
  ready({0, 1, 2});
  takes_pieces(0, 2);
  takes_pieces(1, 2);
  EXPECT_EQ(did(), "setup | prepare | piece | piece");
  takes_pieces(2, 2);
  takes_pieces(0, 3);
  takes_pieces(1, 3);
  EXPECT_EQ(did(), "piece");
  takes_pieces(2, 3);
  EXPECT_EQ(did(), "start n0 n1");
}

TEST_F(AJob, ReadsStdinOnlyAWindowAheadOfItsRank) {
  spec_.stdin_target = {StdinTarget::Kind::rank, 1};
  run();
  types(kHalfWindow);
  types(kHalfWindow);
  EXPECT_EQ(did(), "input to n1 | read | input to n1");
  consumes(1, 1);
  consumes(1, 2);
  types(0);
  EXPECT_EQ(did(), "read | eof to n1");
}

TEST_F(AJob, ReadsStdinForAllAtThePaceOfTheSlowest) {
  spec_.stdin_target = {StdinTarget::Kind::all};
  run();
  types(2 * kHalfWindow);
  consumes(0, kHalfWindow);
  EXPECT_EQ(did(), "input to all");
  consumes(1, kHalfWindow);
  EXPECT_EQ(did(), "read");
}

TEST_F(AJob, TakesItsStatusFromTheFirstFailure) {
  run();
  exits(1, 3);
  EXPECT_EQ(did(), "end by SIGTERM");
  exits(0, 4);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say rank 1 on n1 exited with status 3; ending the other rank");
  EXPECT_EQ(result(), "status 3, may restart");
}

TEST_F(AJob, KeepsGoingIfAskedTo) {
  spec_.end.keep_going = true;
  run();
  exits(1, 3);
  EXPECT_EQ(did(), "say rank 1 on n1 exited with status 3; the others go on");
  exits(0, 4);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say rank 1 on n1 exited with status 3\nrank 0 on n0 exited with status 4");
  EXPECT_EQ(result(), "status 3, may restart");
}

TEST_F(AJob, CannotKeepGoingWithoutAnMpiRank) {
  spec_.end.keep_going = true;
  run();
  exits_inside_mpi(0);
  pass(1s);
  EXPECT_EQ(did(),
            "end by SIGTERM | say rank 0 on n0 exited without calling MPI_Finalize; ending the other rank");
}

TEST_F(AJob, RetriesATaskAfterThoseThatWait) {
  queue(3, 1);
  run();
  exits(0, 7);
  exits(1, 8);
  exits(2, 0);
  EXPECT_EQ(did(), "task 2 on n0 | task 0 on n1 | task 1 on n0");
  exits(1, 9);
  exits(0, 0);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say 1 of 3 tasks failed\n  task 1 on n0 exited with status 9");
  EXPECT_EQ(result(), "status 9, may restart");
}

TEST_F(AJob, EndsWhenAHostWithRanksIsLost) {
  run();
  loses(2, {1});
  is_ended(0);
  tree_is_done();
  EXPECT_EQ(did(),
            "end by SIGTERM | finish | say lost n2 (started from this machine): reset; with it went n1; "
            "ending 1 rank");
  EXPECT_EQ(result(), "status 125, may restart");
}

TEST_F(AJob, OutlivesAHostWithoutRanks) {
  run();
  loses(2);
  exits(0, 0);
  exits(1, 0);
  tree_is_done();
  EXPECT_EQ(did(), "say lost n2 (started from this machine): reset; it had no ranks | finish");
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, IsOverAtOnceWhenTheHeadIsLost) {
  run();
  loses_head();
  EXPECT_EQ(did(), "say lost the head daemon on this machine: crashed");
  EXPECT_EQ(result(), "status 125, may restart");
}

TEST_F(AJob, GivesUpOnASilentHead) {
  head_is_silent_ = true;
  run();
  pass(89s);
  EXPECT_EQ(did(), "");
  pass(1s);
  EXPECT_EQ(did(), "say lost the head daemon on this machine: no heartbeat for 80 s");
}

TEST_F(AJob, TimesOutAndLeavesAfterTheGraceTime) {
  time_out_after(5s);
  run();
  pass(4999ms);
  EXPECT_EQ(did(), "");
  pass(1ms);
  EXPECT_EQ(did(), "end by SIGTERM");
  is_ended(0);
  pass(13s);
  EXPECT_EQ(did(), "say the job reached its --timeout of 5 s; ending 2 ranks");
  pass(1s);
  EXPECT_EQ(did(), "finish | say n1 did not confirm the end of the ranks");
  EXPECT_EQ(result(), "status 124, may restart");
}

TEST_F(AJob, StallsOnlyOnceItsOutputIsWritten) {
  spec_.end.stall_timeout = 5s;
  run();
  prints(0, "hello");
  pass(60s);
  written();
  pass(4s);
  EXPECT_EQ(did(), "write 0: hello");
  pass(1s);
  EXPECT_EQ(did(), "end by SIGTERM");
  is_ended(0);
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say no rank has written anything for 5 s (--stall-timeout); ending 2 ranks");
  EXPECT_EQ(result(), "status 124, may restart");
}

TEST_F(AJob, DoesNotStallWhileStopped) {
  spec_.end.stall_timeout = 5s;
  run();
  gets(SIGTSTP);
  pass(60s);
  gets(SIGCONT);
  pass(4s);
  EXPECT_EQ(did(), "pass SIGSTOP | pass SIGCONT");
  pass(1s);
  EXPECT_EQ(did(), "end by SIGTERM");
}

TEST_F(AJob, PassesOnAnInterrupt) {
  run();
  gets(SIGINT);
  is_ended(0);
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(), "end by SIGINT | finish | say got SIGINT; ending 2 ranks");
  EXPECT_THAT(result(), testing::StartsWith("status 130"));
}

TEST_F(AJob, KillsAndLeavesSoonAfterASecondInterrupt) {
  run();
  gets(SIGINT);
  gets(SIGTERM);
  EXPECT_EQ(did(), "end by SIGINT");
  gets(SIGINT);
  pass(2s);
  EXPECT_EQ(
      did(),
      "end by SIGKILL | say got SIGINT; ending 2 ranks | say n[0-1] did not confirm the end of the ranks");
  EXPECT_THAT(result(), testing::StartsWith("status 130"));
}

TEST_F(AJob, ShowsStacksOnSigquitAndGoesOn) {
  run();
  gets(SIGQUIT);
  shows_stack(0, "solve");
  EXPECT_EQ(did(), "inspect");
  shows_stack(1, "solve");
  pass(60s);
  EXPECT_THAT(did(), testing::EndsWith("\n  ranks 0-1: solve"));
}

TEST_F(AJob, WaitsALimitedTimeForStacksBeforeItEndsTheRanks) {
  spec_.end.stacks = true;
  spec_.end.stall_timeout = 5s;
  run();
  pass(5s);
  shows_stack(0, "solve");
  pass(16s);
  EXPECT_EQ(did(), "inspect");
  pass(1s);
  EXPECT_THAT(did(), testing::EndsWith("\n  rank 0: solve | say n1 did not answer | end by SIGTERM"));
}

TEST_F(AJob, FailsWhenOthersWaitInMpiInitForARankThatHasEnded) {
  run();
  exits(0, 0);
  EXPECT_EQ(did(), "");
  mpich_waits();
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(),
            "end by SIGTERM | finish | say rank 0 on n0 ended without calling MPI_Init, in which the others "
            "wait for it; ending the other rank");
  EXPECT_EQ(result(), "status 1, may restart");
}

TEST_F(AJob, LetsARankEndThatHasBeenThroughMpiInit) {
  run();
  mpich_waits();
  mpich_waits();
  exits_after_mpi(0);
  EXPECT_EQ(did(), "");
}

TEST_F(AJob, RefusesTwoKindsOfMpi) {
  run();
  mpich_waits();
  open_mpi_waits();
  pass(1s);
  EXPECT_EQ(did(),
            "end by SIGTERM | say some ranks use Open MPI and others MPICH, which cannot form one job; "
            "ending 2 ranks");
}

TEST_F(AJob, EndsForGoodWhenItsOutputFails) {
  run();
  output_fails(125, "disk full");
  is_ended(0);
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(), "end by SIGTERM | finish | say disk full; ending 2 ranks");
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, EndsQuietlyOnAClosedPipe) {
  run();
  output_fails(141, "");
  is_ended(0);
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(), "end by SIGTERM | finish");
  EXPECT_EQ(result(), "status 141");
}

}  // namespace
}  // namespace plaunch
