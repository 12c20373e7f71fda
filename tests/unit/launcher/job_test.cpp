#include "launcher/job/job.hpp"

#include <csignal>

#include "common/values/overloaded.hpp"
#include "launcher/client/diagnosis.hpp"
#include "launcher/client/wording.hpp"
#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

constexpr RunId kRun{1};
constexpr RunId kSpawned{2};
constexpr size_t kHalfWindow = FeedWindow::kSize / 2;

/// A job on n0, n1 and n2, with a rank on each of the first two, that writes down what it does and what its
/// client would say. Only this class knows the messages.
class AJob : public testing::Test, Job::Actions {
 protected:
  void submit() { job_.emplace(static_cast<Job::Actions&>(*this), kRun, spec_, ends_at_, skips_bad_hosts_); }
  void begin(bool is_held = false) {
    submit();
    const auto unbound = std::make_shared<std::vector<Binding>>(1);
    const Plan plan{{{kN0, {0}, unbound}, {kN1, {1}, unbound}}, {{.node = 0}, {.node = 1}}};
    job_->place({plan, {"n0", "n1"}}, is_held, now_);
  }
  void ready(std::initializer_list<HostId> hosts) {
    for (const HostId host : hosts) hear(wire::Ready{{{{{}}, {{.host = host, .rank_limit = 1}}}}});
  }
  /// Brings it to where the ranks run, and forgets what that took.
  void run() {
    begin();
    ready({kN0, kN1});
    did();
  }
  void has_started() { hear(wire::Started{1}); }
  void loses(HostId host, std::vector<HostId> below = {}) {
    job_->on_lost({host, {}, {.detail = "reset"}, std::move(below)}, true, now_);
  }
  void loses_head() { job_->on_head_lost({.detail = "crashed"}, 0ms, now_); }
  void slowest_consumes(std::optional<uint64_t> total) { hear(wire::Consumed{wire::Feed::input, total}); }
  void slowest_takes_pieces(uint64_t count) {
    hear(wire::Consumed{wire::Feed::files, count * (kHalfWindow + 1)});
  }
  void gets_piece() { job_->on_file_piece(wire::FilePiece{.data = std::string(kHalfWindow, 'x')}, now_); }
  void types(size_t size) { job_->on_input(std::string(size, 'x'), now_); }
  void prints(Rank rank, const std::string& text) { hear(wire::Outputs{{{.rank = rank, .data = text}}}); }
  void written() { job_->on_written(std::exchange(unwritten_, 0), now_); }
  void output_fails(int status, const std::string& text) {
    job_->fail_urgently(status, ClientFailure{text}, now_);
  }
  void exits(Rank rank, int code) { hear(wire::Exits{{{.rank = rank, .code = code}}}); }
  void exits_inside_mpi(Rank rank) {
    hear(wire::Exits{{{.rank = rank, .mpi_sessions = 1, .mpi_unfinalized = true}}});
  }
  void exits_after_mpi(Rank rank) { hear(wire::Exits{{{.rank = rank, .mpi_sessions = 1}}}); }
  void is_ended(Rank rank) {
    hear(wire::Exits{{{.rank = rank, .signal = SIGTERM, .ended_by_plaunch = true}}});
  }
  void mpich_waits() { hear(wire::MpiWaiting{1, false}); }
  void open_mpi_waits() { hear(wire::MpiWaiting{1, true}); }
  void shows_stack(HostId host, const std::string& frame) {
    hear(wire::Inspection{0, host, {{.rank = host, .frames = {frame}}}});
  }
  /// Rank 0 spawns one rank, which is placed on n2.
  void spawns() {
    spec_.description.programs = {{{"parent"}}};
    const wire::Spawn call{{{{"child"}, 1}}, true};
    const Plan plan{{{kN2, {0}, std::make_shared<std::vector<Binding>>(1)}}, {{.node = 0}}};
    job_->spawn(kSpawned, job_->read_spawn(kRun, {{kN0}, 0, call}).value(), {plan, {"n2"}});
  }
  void spawned_is_ready() { hear(wire::Ready{{{{{}}, {{.host = kN2, .rank_limit = 1}}}}}, kSpawned); }
  void spawned_prints(const std::string& text) { hear(wire::Outputs{{{.data = text}}}, kSpawned); }
  void spawned_exits(int code) { hear(wire::Exits{{{.code = code, .mpi_sessions = 1}}}, kSpawned); }
  void spawned_is_ended() { hear(wire::Exits{{{.signal = SIGKILL, .ended_by_plaunch = true}}}, kSpawned); }
  void goes_with_its_daemon(Rank rank) { hear(wire::Exits{{{.rank = rank, .ended_by_plaunch = true}}}); }
  void spawned_is_done() { hear(wire::Done{}, kSpawned); }
  void is_killed(Rank rank) { hear(wire::Exits{{{.rank = rank, .signal = SIGKILL}}}); }
  void tree_is_done() { hear(wire::Done{}); }
  void gets(int signal) { job_->on_signal(signal, now_); }
  void pass(Millis span) {
    const Instant end = now_ + span;
    while (has_passed(job_->deadline(), end)) {
      now_ = std::max(now_, *job_->deadline());
      job_->on_time(now_);
    }
    now_ = end;
  }

  void queue(uint32_t tasks, uint32_t retries) { spec_.queue = {tasks, {}, retries}; }
  void time_out_after(Millis span) {
    spec_.end.timeout = span;
    ends_at_ = now_ + span;
  }

  /// What it has done since the last call.
  std::string did() {
    const bool has_just_ended = job_->phase() == Phase::over && !std::exchange(was_over_, true);
    if (has_just_ended && !job_->outcome().was_announced) say(wording_.of(job_->outcome().failure));
    return joined(std::exchange(log_, {}), " | ");
  }
  /// Only a run that does not end urgently may be followed by a restart.
  std::string result() const {
    if (job_->phase() != Phase::over) return "not over";
    return formatted("status {}{}", job_->outcome().status, job_->outcome().is_urgent ? ", urgent" : "");
  }

  JobSpec spec_{.stdin_target = {StdinTarget::Kind::none}};
  std::set<Rank> leased_to_others_;
  bool skips_bad_hosts_ = false;
  Instant now_;
  std::optional<Job> job_;

 private:
  void hear(wire::JobUp message, RunId world = kRun) {
    job_->on_message(world, std::move(message), now_);
    if (std::exchange(has_freed_a_seat_, false)) job_->on_seats_freed(now_);
  }

  static std::string text_of(const wire::Prepare&) { return "prepare"; }
  static std::string text_of(const wire::FilePiece&) { return "piece"; }
  static std::string text_of(const wire::Inspect&) { return "inspect"; }
  static std::string text_of(const wire::Finish&) { return "finish"; }
  static std::string text_of(const wire::Credit&) { return "credit"; }
  static std::string text_of(const wire::Input& input) { return input.data.empty() ? "eof" : "input"; }
  static std::string text_of(const wire::Signal& signal) {
    return (signal.ends_job ? "end by " : "pass ") + signal_name(signal.number);
  }
  std::string text_of(const wire::RunTasks& run) const {
    Strings tasks;
    for (const wire::Task& task : run.tasks)
      tasks.push_back(
          formatted("{} {} on {}", spec_.queue ? "task" : "rank", task.rank, names_.of(task.host)));
    return joined(tasks, " | ");
  }
  std::string text_of(const wire::Start& start) const {
    std::string text = "start";
    for (const auto& host : start.hosts) {
      text += formatted(" {}{}", names_.of(host.host), host.seats.front().reads_stdin ? "<stdin" : "");
    }
    return text;
  }
  static std::string text_of(const wire::MpiAnswer& answer) {
    return answer.status == wire::MpiAnswer::Status::ok ? "spawned" : "refused";
  }
  static std::string text_of(const wire::RanksDied& died) { return "died " + ranges_text(died.dead.ranks); }
  static std::string text_of(const auto&) { return "another message"; }

  void say(const std::string& text) {
    if (!text.empty()) log_.push_back("say " + text);
  }
  void send(RunId /*world*/, wire::JobDown message) override {
    log_.push_back(std::visit([this](const auto& each) { return this->text_of(each); }, message));
  }
  void tell(JobEvent event) override {
    match(
        event,
        [&](const wire::Output& output) {
          unwritten_ += wire::cost_of(output);
          log_.push_back(formatted("write {}: {}", output.rank, output.data));
        },
        [&](const JobNotice& notice) { say(wording_.of(notice)); },
        [&](const Inspected& answer) { say(describe_ranks(answer, names_)); },
        [&](Running running) { log_.push_back(formatted("{} running", running.ranks)); },
        [&](const WantsData& wanted) {
          log_.emplace_back(wanted.feed == wire::Feed::input ? "read" : "next");
        },
        [&](InputClosed) { log_.emplace_back("close stdin"); },
        [&](const TaskEnded& end) { log_.push_back(formatted("log task {}: {}", end.task, end.status)); },
        [](const wire::Pulled&) {});
  }
  void log(HostId /*host*/, const std::string& /*text*/) override {}
  std::optional<SeatGrant> lease_seat(Rank seat) override {
    return leased_to_others_.contains(seat) ? std::nullopt : std::optional(SeatGrant{});
  }
  void release_seat(Rank /*seat*/) override { has_freed_a_seat_ = true; }
  std::vector<HostId> unsettled_hosts() const override { return {kN2}; }
  uint32_t universe() const override { return 3; }
  std::pair<RunId, Placement> place_task(Rank /*seat*/) override { return {kSpawned, job_->placement()}; }

  const HostNames names_{Strings{"n0", "n1", "n2"}};
  const Wording wording_{names_, spec_, ""};
  Deadline ends_at_;
  uint64_t unwritten_ = 0;
  bool has_freed_a_seat_ = false;
  bool was_over_ = false;
  Strings log_;
};

TEST_F(AJob, StartsWhenAllAreReadyAndIsOverWhenAllIsWritten) {
  begin();
  ready({kN0});
  EXPECT_EQ(did(), "prepare");
  ready({kN1});
  prints(1, "hello");
  exits(1, 0);
  EXPECT_EQ(did(), "start n0 n1 | rank 0 on n0 | rank 1 on n1 | write 1: hello");
  exits(0, 0);
  tree_is_done();
  EXPECT_EQ(did(), "finish");
  EXPECT_EQ(result(), "not over");
  written();
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, StartsNothingWhileItIsHeld) {
  begin(true);
  ready({kN0, kN1});
  EXPECT_EQ(did(), "prepare");
  job_->release(now_);
  EXPECT_EQ(did(), "start n0 n1 | rank 0 on n0 | rank 1 on n1");
}

TEST_F(AJob, TellsThatItRunsOnceEveryHostHasConfirmed) {
  spec_.description.confirms_start = true;
  run();
  has_started();
  EXPECT_EQ(did(), "");
  has_started();
  EXPECT_EQ(did(), "2 running");
}

TEST_F(AJob, NeedsAnotherPlaceWhenAHostIsLostBeforeTheStart) {
  begin();
  loses(kN1);
  tree_is_done();
  EXPECT_EQ(did(), "prepare | finish");
  EXPECT_TRUE(job_->needs_another_place());
}

TEST_F(AJob, NamesTheHostsThatItAwaitsWhenItTimesOutBeforeTheStart) {
  time_out_after(5s);
  submit();
  pass(5s);
  EXPECT_EQ(did(), "say the job reached its --timeout of 5 s, still waiting for n2");
  EXPECT_EQ(result(), "status 124, urgent");
}

TEST_F(AJob, RefusesStdinForARankThatItLacks) {
  spec_.stdin_target = {StdinTarget::Kind::rank, 2};
  begin();
  EXPECT_EQ(did(), "say --stdin 2 names no rank: the job has 2 ranks");
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, StagesFilesAtThePaceOfTheSlowestHost) {
  spec_.has_files = true;
  begin();
  ready({kN0, kN1});
  gets_piece();
  gets_piece();
  EXPECT_EQ(did(), "prepare | next | piece | next | piece");
  slowest_takes_pieces(2);
  gets_piece();
  job_->on_file_piece(std::nullopt, now_);
  EXPECT_EQ(did(), "next | piece | next");
  slowest_takes_pieces(3);
  EXPECT_EQ(did(), "start n0 n1 | rank 0 on n0 | rank 1 on n1");
}

TEST_F(AJob, ReadsStdinOnlyAWindowAheadOfItsRank) {
  spec_.stdin_target = {StdinTarget::Kind::rank, 1};
  begin();
  ready({kN0, kN1});
  EXPECT_EQ(did(), "prepare | start n0 n1<stdin | rank 0 on n0 | rank 1 on n1 | read");
  types(kHalfWindow);
  types(kHalfWindow);
  EXPECT_EQ(did(), "input | read | input");
  slowest_consumes(1);
  slowest_consumes(2);
  types(0);
  EXPECT_EQ(did(), "read | eof");
}

TEST_F(AJob, ReadsStdinForAllAtThePaceOfTheSlowest) {
  spec_.stdin_target = {StdinTarget::Kind::all};
  begin();
  ready({kN0, kN1});
  EXPECT_THAT(did(), HasSubstr("start n0<stdin n1<stdin"));
  types(2 * kHalfWindow);
  EXPECT_EQ(did(), "input");
  slowest_consumes(kHalfWindow);
  EXPECT_EQ(did(), "read");
  slowest_consumes(std::nullopt);
  EXPECT_EQ(did(), "close stdin");
}

TEST_F(AJob, TakesItsStatusFromTheFirstFailure) {
  run();
  exits(1, 3);
  EXPECT_EQ(did(), "end by SIGTERM");
  exits(0, 4);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say rank 1 on n1 exited with status 3; ending the other rank");
  EXPECT_EQ(result(), "status 3");
}

TEST_F(AJob, KeepsGoingIfAskedTo) {
  spec_.end.keep_going = true;
  run();
  exits(1, 3);
  EXPECT_EQ(did(), "say rank 1 on n1 exited with status 3; the others go on");
  exits(0, 4);
  tree_is_done();
  EXPECT_EQ(did(), "finish | say rank 1 on n1 exited with status 3\nrank 0 on n0 exited with status 4");
  EXPECT_EQ(result(), "status 3");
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
  EXPECT_EQ(result(), "status 9");
}

TEST_F(AJob, StartsTasksOnlyInSeatsThatItIsGranted) {
  queue(3, 0);
  leased_to_others_ = {0};
  run();
  exits(0, 0);
  EXPECT_EQ(did(), "task 1 on n1");
  leased_to_others_.clear();
  job_->on_seats_freed(now_);
  EXPECT_EQ(did(), "task 2 on n0");
}

TEST_F(AJob, EndsWhenAHostWithRanksIsLost) {
  run();
  loses(kN2, {kN1});
  is_ended(0);
  tree_is_done();
  EXPECT_EQ(did(),
            "end by SIGTERM | finish | say lost n2 (started from this machine): reset; with it went n1; "
            "ending 1 rank");
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, OutlivesAHostWithoutRanks) {
  run();
  loses(kN2);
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
  EXPECT_EQ(result(), "status 125");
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
  EXPECT_EQ(result(), "status 124, urgent");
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
  EXPECT_EQ(result(), "status 124");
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
  EXPECT_EQ(result(), "status 130, urgent");
}

TEST_F(AJob, KillsAndLeavesSoonAfterASecondInterrupt) {
  run();
  gets(SIGINT);
  gets(SIGTERM);
  EXPECT_EQ(did(), "end by SIGINT");
  gets(SIGINT);
  pass(2s);
  EXPECT_EQ(did(),
            "end by SIGKILL | say got SIGINT; ending 2 ranks | say n[0-1] did not confirm the end of the "
            "ranks | finish");
  EXPECT_EQ(result(), "status 130, urgent");
}

TEST_F(AJob, ShowsStacksOnSigquitAndGoesOn) {
  run();
  job_->inspect({.stacks = true}, now_);
  shows_stack(kN0, "solve");
  EXPECT_EQ(did(), "inspect");
  shows_stack(kN1, "solve");
  pass(60s);
  EXPECT_THAT(did(), testing::EndsWith("\n  ranks 0-1: solve"));
}

TEST_F(AJob, WaitsForNoStacksFromAHostWhoseRanksHaveEnded) {
  run();
  job_->inspect({.stacks = true}, now_);
  shows_stack(kN0, "solve");
  exits(1, 0);
  EXPECT_THAT(did(), testing::EndsWith("\n  rank 0: solve"));
}

TEST_F(AJob, WaitsALimitedTimeForStacksBeforeItEndsTheRanks) {
  spec_.end.stacks = true;
  spec_.end.stall_timeout = 5s;
  run();
  pass(5s);
  shows_stack(kN0, "solve");
  pass(16s);
  EXPECT_EQ(did(), "inspect");
  pass(1s);
  EXPECT_THAT(did(), testing::EndsWith("\n  rank 0: solve\nn1 did not answer | end by SIGTERM"));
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
  EXPECT_EQ(result(), "status 1");
}

TEST_F(AJob, LetsARankEndThatHasBeenThroughMpiInit) {
  run();
  mpich_waits();
  mpich_waits();
  exits_after_mpi(0);
  EXPECT_EQ(did(), "");
}

TEST_F(AJob, NumbersSpawnedRanksAfterItsOwnAndWaitsForThem) {
  run();
  spawns();
  spawned_is_ready();
  spawned_prints("hello");
  EXPECT_EQ(did(), "prepare | start n2 | rank 0 on n2 | spawned | write 2: hello");
  written();
  exits(0, 0);
  exits(1, 0);
  EXPECT_EQ(did(), "");
  spawned_exits(3);
  spawned_is_done();
  tree_is_done();
  EXPECT_EQ(result(), "status 3");
}

TEST_F(AJob, RefusesASpawnWhoseHostIsLostAndGoesOn) {
  run();
  spawns();
  loses(kN2);
  EXPECT_THAT(did(), testing::AllOf(HasSubstr("rank 0 on n0 cannot spawn"), HasSubstr("refused")));
  spawned_is_done();
  exits(0, 0);
  exits(1, 0);
  tree_is_done();
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, TellsSurvivorsOfADeathAndTakesTheirStatus) {
  spec_.description.survives_failures = true;
  run();
  is_killed(1);
  EXPECT_THAT(did(), testing::EndsWith("| died 1"));
  exits(0, 0);
  tree_is_done();
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, CountsNoRankAsASurvivorThatWentWithItsDaemon) {
  spec_.description.survives_failures = true;
  run();
  goes_with_its_daemon(0);
  goes_with_its_daemon(1);
  tree_is_done();
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, CountsNoWorldAsASurvivorThatEndedBeforeTheDeaths) {
  spec_.description.survives_failures = true;
  run();
  spawns();
  spawned_is_ready();
  spawned_exits(0);
  spawned_is_done();
  is_killed(0);
  is_killed(1);
  tree_is_done();
  EXPECT_EQ(result(), "status 137");
}

TEST_F(AJob, EndsAWorldWhoseCallerDiesBeforeTheyHaveMet) {
  spec_.description.survives_failures = true;
  run();
  spawns();
  spawned_is_ready();
  did();
  is_killed(0);
  EXPECT_THAT(did(), testing::EndsWith("it died first, so the new ranks are ended | end by SIGKILL"));
  spawned_is_ended();
  EXPECT_EQ(did(), "finish");
}

TEST_F(AJob, StartsNoWorldForACallerThatHasDied) {
  spec_.description.survives_failures = true;
  run();
  spawns();
  is_killed(0);
  did();
  spawned_is_ready();
  EXPECT_EQ(did(), "finish");
}

TEST_F(AJob, TakesTheStatusOfADeathThatBlocksMpiInit) {
  spec_.description.survives_failures = true;
  run();
  is_killed(1);
  open_mpi_waits();
  is_ended(0);
  tree_is_done();
  EXPECT_EQ(result(), "status 137");
}

TEST_F(AJob, SurvivesNoLostHostThatMpiInitStillNeeds) {
  spec_.description.survives_failures = true;
  run();
  loses(kN1);
  open_mpi_waits();
  is_ended(0);
  tree_is_done();
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, SurvivesAHostLostAfterItsRanksHaveMetTheOthers) {
  spec_.description.survives_failures = true;
  run();
  open_mpi_waits();
  job_->on_meeting(kRun, kN1, false);
  loses(kN1);
  exits_after_mpi(0);
  tree_is_done();
  EXPECT_EQ(result(), "status 0");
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
  EXPECT_EQ(result(), "status 125, urgent");
}

TEST_F(AJob, EndsQuietlyOnAClosedPipe) {
  run();
  output_fails(141, "");
  is_ended(0);
  is_ended(1);
  tree_is_done();
  EXPECT_EQ(did(), "end by SIGTERM | finish");
  EXPECT_EQ(result(), "status 141, urgent");
}

TEST_F(AJob, EndsTheWaitForTheRanksChildrenAtItsTimeOutWhichFailsNothingIfTheyWereIdle) {
  time_out_after(5s);
  run();
  exits(0, 0);
  exits(1, 0);
  EXPECT_EQ(did(), "finish");
  pass(5s);
  tree_is_done();
  EXPECT_EQ(did(), "end by SIGTERM");
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, RestsAHostWhoseTasksFailAndRunsThemAgainIfAsked) {
  skips_bad_hosts_ = true;
  queue(5, 0);
  run();
  for (const Rank task : {1U, 2U, 3U}) exits(task, 1);
  EXPECT_EQ(did(), "task 2 on n1 | task 3 on n1") << "and then it is held";
  exits(0, 0);
  EXPECT_EQ(did(),
            "say resting n1: 3 tasks in a row failed there, while other hosts' succeed; the last exited with "
            "status 1; "
            "those tries do not count | task 4 on n0");
  for (const Rank task : {4U, 1U, 2U, 3U}) exits(task, 0);
  tree_is_done();
  EXPECT_EQ(did(), "task 1 on n0 | task 2 on n0 | task 3 on n0 | finish");
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, RunsNoTaskTwiceUnasked) {
  queue(5, 0);
  run();
  for (const Rank task : {1U, 2U, 3U}) exits(task, 1);
  for (const Rank task : {0U, 4U}) exits(task, 0);
  tree_is_done();
  EXPECT_THAT(did(),
              HasSubstr("the last exited with status 1 | task 4 on n0 | finish | say 3 of 5 tasks failed"));
}

TEST_F(AJob, RunsALostHostsTaskElsewhereOnceItMustHaveEnded) {
  skips_bad_hosts_ = true;
  queue(2, 0);
  spec_.queue->tells_ends = true;
  run();
  exits(0, 0);
  loses(kN1);
  pass(10s);
  EXPECT_EQ(
      did(),
      "log task 0: 0 | say lost n1 (started from this machine): reset; task 1 will run elsewhere in 11 s");
  pass(1s);
  exits(1, 0);
  tree_is_done();
  EXPECT_EQ(did(), "task 1 on n0 | log task 1: 0 | finish");
  EXPECT_EQ(result(), "status 0");
}

TEST_F(AJob, FailsWhenItsQueueHasLostEveryHost) {
  skips_bad_hosts_ = true;
  queue(4, 0);
  run();
  loses(kN1);
  loses(kN0);
  tree_is_done();
  EXPECT_EQ(result(), "status 125");
}

TEST_F(AJob, LogsNoTaskThatItHasEndedItself) {
  queue(3, 0);
  spec_.queue->tells_ends = true;
  spec_.queue->done = {{0, 0}};
  run();
  gets(SIGINT);
  goes_with_its_daemon(1);
  is_ended(2);
  tree_is_done();
  EXPECT_EQ(did(),
            "end by SIGINT | finish | say got SIGINT; ending 2 tasks\n1 of 3 tasks done, and 2 left; the "
            "same line goes on from there");
}

TEST_F(AJob, DoesNotFailForAHostThatIsLostAfterItsLastTask) {
  skips_bad_hosts_ = true;
  queue(2, 0);
  run();
  for (const Rank task : {0U, 1U}) exits(task, 0);
  loses(kN1);
  tree_is_done();
  EXPECT_THAT(did(), HasSubstr("its tasks had ended"));
  EXPECT_EQ(result(), "status 0");
}

}  // namespace
}  // namespace plaunch
