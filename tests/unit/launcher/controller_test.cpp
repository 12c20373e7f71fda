#include "launcher/control/controller.hpp"

#include <csignal>

#include "common/values/overloaded.hpp"
#include "launcher/cli/options.hpp"
#include "launcher/client/wording.hpp"
#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using namespace protocol;

constexpr ClientId kAnn = kFirstClient;
constexpr ClientId kBob{2};
constexpr ClientId kCy{3};

/// A controller for n0 and n1, which have two cores each, with a head daemon that does as it is asked at
/// once. It writes down what the head is asked, and what each client would say.
class AController : public testing::Test, Controller::Actions {
 protected:
  AController() { tree_.setup.options.heartbeat_timeout = 80s; }

  void begin(Lifetime lifetime) {
    tree_.lifetime = lifetime;
    controller_.emplace(static_cast<Controller::Actions&>(*this), tree_);
  }
  void begin_pool() {
    begin(Lifetime::pool);
    asks(kAnn, DescribePool{.awaits_start = true});
  }
  /// Brings a pool up, and forgets what that took.
  void run_pool() {
    begin_pool();
    did();
    told(kAnn);
  }
  Submit job(const std::string& line) const {
    const Options options = parse_options(words_of(line + " x"), {});
    Submit job{.spec = {.description = {.programs = {{{"x"}}}, .confirms_start = true},
                        .end = options.end,
                        .stdin_target = {StdinTarget::Kind::none}},
               .placement = options.placement,
               .chosen = {{kN0}, {kN1}},
               .declared = tree_.hosts,
               .source = "hosts",
               .time_left = options.end.timeout,
               .keep_for = options.keep,
               .skip_bad_hosts = options.skip_bad_hosts};
    job.placement.programs = {options.programs.front().demand};
    return job;
  }
  Submit queue(uint32_t tasks, const std::string& line = "") const {
    Submit queue = job(line);
    queue.spec.queue = QueueSpec{tasks};
    queue.placement.queued_tasks = tasks;
    return queue;
  }
  void submits(ClientId client, const Submit& job) {
    clients_[client].spec = job.spec;
    asks(client, job);
  }
  void submits(ClientId client, const std::string& line) { submits(client, job(line)); }
  void asks(ClientId client, Request request) {
    controller_->from_client(client, std::move(request), now_);
    deliver();
  }
  void is_killed(ClientId client) {
    controller_->on_client_gone(client, now_);
    deliver();
  }

  /// Runs are numbered from 1, in the order in which they begin.
  void ranks_exit(uint64_t run, int code = 0) {
    end_ranks(RunId{run}, {.code = code});
    deliver();
  }
  void loses(HostId host, Millis unaware_for = 0ms) {
    up_.erase(host);
    for (auto& run : ranks_)
      std::erase_if(run.second, [&](const wire::Task& task) { return task.host == host; });
    answer(wire::TreeUp(wire::HostLost{host, {}, {.detail = "reset"}, {}, unaware_for}));
    deliver();
  }
  void is_signalled(HostId host) {
    answer(wire::TreeUp(wire::HostSignalled{host, false, 125, {Fault::Kind::daemon_signalled, SIGTERM}}));
    deliver();
  }
  void head_crashes() {
    controller_->on_head_closed({.detail = "crashed"}, now_);
    deliver();
  }
  void pass(Millis span) {
    const Instant end = now_ + span;
    for (int turns = 0; has_passed(controller_->deadline(), end); ++turns) {
      ASSERT_LT(turns, 1000) << "a deadline never goes away";
      now_ = std::max(now_, *controller_->deadline());
      if (!head_is_silent_) controller_->heard_head();
      controller_->on_time(now_);
      deliver();
    }
    now_ = end;
  }

  /// These two tell what has happened since the last call.
  std::string did() { return joined(std::exchange(log_, {}), " | "); }
  std::string told(ClientId client) { return joined(std::exchange(clients_[client].log, {}), " | "); }

  TreeSpec tree_{.hosts = {{.label = "n0"}, {.label = "n1"}}, .routes = {{kN0}, {kN1}}};
  std::set<HostId> unreachable_;
  bool head_is_silent_ = false;
  bool output_is_blocked_ = false;

 private:
  struct Client {
    JobSpec spec;
    Strings log;
  };

  void deliver() {
    for (; !pending_.empty(); pending_.pop_front()) pending_.front()();
  }
  void answer(const wire::Up& message) {
    if (!head_is_silent_) pending_.emplace_back([this, message] { controller_->from_head(message, now_); });
  }
  void answer(RunId run, wire::JobUp message) { answer(wire::FromJob{run, std::move(message)}); }
  void end_ranks(RunId run, wire::RankExit exit) {
    for (const wire::Task& task : std::exchange(ranks_[run], {})) {
      exit.rank = task.rank;
      answer(run, wire::Exits{{exit}});
    }
  }

  void add(HostId host) {
    log_.push_back("add " + names_.of(host));
    if (unreachable_.contains(host))
      return answer(wire::TreeUp(wire::HostFailed{host, {}, {.detail = "no route"}}));
    up_.insert(host);
    answer(wire::TreeUp(wire::Joined{{{.inventory = {{{{0}}, {{1}}}}, .members = {{host}}}}}));
  }
  void serve(const wire::TreeDown& message) {
    if (const auto* added = std::get_if<wire::AddHosts>(&message)) {
      for (const Route& route : added->routes) add(route.host);
    } else if (std::holds_alternative<wire::Leave>(message)) {
      log_.emplace_back("leave");
      is_leaving_ = true;
      leave_if_idle();
    }
  }
  void leave_if_idle() {
    if (!is_leaving_ || !ranks_.empty() || head_is_silent_) return;
    answer(wire::TreeUp(wire::Goodbye{}));
    pending_.emplace_back([this] { controller_->on_head_closed({}, now_); });
  }
  void serve(const wire::ToJob& order) {
    const RunId run = order.run;
    match(
        order.message,
        [&](const wire::Prepare& prepare) {
          ranks_[run];
          for (const HostId host : prepare.hosts.value_or(std::vector(up_.begin(), up_.end())))
            answer(run, wire::Ready{{{{{}}, {{.host = host, .rank_limit = 100}}}}});
        },
        [&](const wire::Start& start) { answer(run, wire::Started{start.node_count}); },
        [&](const wire::RunTasks& started) {
          std::string& text = log_.emplace_back(formatted("run {} on", uint64_t{run}));
          for (const wire::Task& task : started.tasks) {
            ranks_[run].push_back(task);
            text += " " + names_.of(task.host);
            if (task.moved_to) text += formatted(" (moved to CPU {})", ranges_text(task.moved_to->cpus));
          }
        },
        [&](wire::Signal signal) {
          log_.push_back(formatted("end {}", uint64_t{run}));
          end_ranks(run, {.signal = signal.number, .ended_by_plaunch = true});
        },
        [&](wire::Finish) {
          if (output_is_blocked_) return answer(run, wire::Swept{});
          ranks_.erase(run);
          answer(run, wire::Done{});
          leave_if_idle();
        },
        [](const auto&) {});
  }

  static std::string text_of(const PoolStatus& pool) {
    std::string text = formatted("{} running, {} waiting", pool.running, pool.waiting);
    for (const PoolHostStatus& host : pool.hosts) {
      text += host.state == HostState::up ? formatted(", {} free", host.slots.free) : ", down";
    }
    return text + (pool.is_ending ? ", ending" : "");
  }
  void to_client(ClientId client, Event event) override {
    const Wording wording(names_, clients_[client].spec, tree_.lifetime == Lifetime::pool ? "lab" : "");
    const std::string text = match(
        event, [](const PoolStatus& pool) { return text_of(pool); },
        [](const Declined& declined) { return "declined: " + declined.detail; },
        [&](const JobEvent& of_job) {
          if (const auto* notice = std::get_if<JobNotice>(&of_job)) return wording.of(*notice);
          return formatted("{} running", std::get<Running>(of_job).ranks);
        },
        [&](const Notice& notice) { return wording.of(notice); },
        [&](const RunEnded& ended) {
          if (ended.awaits_accept)
            pending_.emplace_back([this, client] { controller_->from_client(client, AcceptEnd{}, now_); });
          return ended.outcome.was_announced ? "" : wording.of(ended.outcome.failure);
        },
        [](const Ended& ended) { return formatted("status {}", ended.status); },
        [](const auto&) { return std::string(); });
    if (!text.empty()) clients_[client].log.push_back(text);
  }
  void start_head() override { log_.emplace_back("head"); }
  void to_head(const wire::Down& message) override {
    std::visit([this](const auto& each) { this->serve(each); }, message);
  }
  void hang_up_on_head() override {
    up_.clear();
    ranks_.clear();
    log_.emplace_back("hang up");
  }
  void log(const LogRecord& /*record*/) override {}
  void find_routes(const std::vector<HostId>& /*hosts*/) override {}
  void remember_key(const Route& /*route*/, const std::string& /*blob*/) override {}
  bool listen() override { return true; }
  void stop_listening() override {}
  void exit() override { log_.emplace_back("exit"); }

  const HostNames names_{tree_.hosts};
  Instant now_;
  std::map<ClientId, Client> clients_;
  std::set<HostId> up_;
  std::map<RunId, std::vector<wire::Task>> ranks_;  // of each run that the head knows
  bool is_leaving_ = false;
  std::deque<std::function<void()>> pending_;  // since no action may call back
  Strings log_;
  std::optional<Controller> controller_;
};

class APlainRun : public AController {
 protected:
  APlainRun() { begin(Lifetime::job); }
};

class AKeptTree : public AController {
 protected:
  AKeptTree() {
    begin(Lifetime::kept);
    submits(kAnn, "--keep 60");
    ranks_exit(1);
    did();
  }
};

class APool : public AController {};

TEST_F(APlainRun, BuildsATreeRunsAndLeaves) {
  submits(kAnn, "-np 3");
  EXPECT_EQ(did(), "head | add n0 | add n1 | run 1 on n0 n0 n1");
  ranks_exit(1);
  EXPECT_EQ(did(), "leave | hang up | exit");
  EXPECT_EQ(told(kAnn), "3 running | status 0");
}

TEST_F(APlainRun, StartsNothingIfAHostIsBad) {
  unreachable_ = {kN0};
  submits(kAnn, "-np 1 --restarts 1");
  EXPECT_EQ(did(), "head | add n0 | add n1 | leave | hang up | exit");
  EXPECT_EQ(told(kAnn), "cannot reach n0: no route | status 125");
}

TEST_F(APlainRun, SkipsABadHostIfAskedTo) {
  unreachable_ = {kN0};
  submits(kAnn, "--skip-bad-hosts");
  EXPECT_EQ(did(), "head | add n0 | add n1 | run 1 on n1 n1");
  EXPECT_EQ(told(kAnn), "skipping n0: no route | 2 running");
}

TEST_F(APlainRun, CannotSkipEveryHost) {
  unreachable_ = {kN0, kN1};
  submits(kAnn, "--skip-bad-hosts");
  EXPECT_EQ(told(kAnn), "cannot reach n[0-1]: no route | status 125");
}

TEST_F(APlainRun, RestartsOnTheSameTreeUntilItsRestartsAreUsed) {
  submits(kAnn, "-np 1 --restarts 1");
  ranks_exit(1, 3);
  ranks_exit(2, 4);
  EXPECT_EQ(did(),
            "head | add n0 | add n1 | run 1 on n0 | end 1 | run 2 on n0 | end 2 | leave | hang up | exit");
  EXPECT_EQ(told(kAnn),
            "1 running | rank 0 on n0 exited with status 3 | starting the job again (1 of 1 restart) | "
            "1 running | rank 0 on n0 exited with status 4 | status 4");
}

TEST_F(APlainRun, AddsOnlyTheLostHostForARestartOnceItsRanksMustHaveEnded) {
  submits(kAnn, "--restarts 1");
  did();
  loses(kN1, 20s);
  pass(30s);
  EXPECT_EQ(did(), "end 1");
  EXPECT_THAT(told(kAnn), testing::EndsWith("waiting 31 s for the ranks that are out of reach to end"));
  pass(1s);
  EXPECT_EQ(did(), "add n1 | run 2 on n0 n0 n1 n1");
}

TEST_F(APlainRun, RestartsWithoutALostHostIfAskedTo) {
  submits(kAnn, "--restarts 1 --skip-bad-hosts");
  did();
  loses(kN1);
  pass(11s);
  EXPECT_EQ(did(), "end 1 | run 2 on n0 n0");
  EXPECT_THAT(told(kAnn), testing::EndsWith("(1 of 1 restart), without n1 | 2 running"));
}

TEST_F(APlainRun, RestartsOnANewTreeWhenTheHeadIsLost) {
  submits(kAnn, "-np 1 --restarts 1");
  did();
  head_crashes();
  pass(11s);
  EXPECT_EQ(did(), "hang up | head | add n0 | add n1 | run 2 on n0");
}

TEST_F(APlainRun, DoesNotRestartAfterItsTimeOut) {
  submits(kAnn, "-np 1 --restarts 1 --timeout 5");
  pass(5s);
  EXPECT_EQ(told(kAnn),
            "1 running | the job reached its --timeout of 5 s; ending 1 rank | "
            "--timeout leaves no time to start the job again | status 124");
}

TEST_F(APlainRun, DoesNotRestartWhenItsOutputFails) {
  submits(kAnn, "-np 1 --restarts 1");
  asks(kAnn, GiveUp{125, {"disk full"}});
  EXPECT_EQ(told(kAnn), "1 running | disk full; ending 1 rank | status 125");
}

TEST_F(APlainRun, DoesNotRestartAfterAnInterruptBetweenRuns) {
  submits(kAnn, "--restarts 1");
  loses(kN1);
  told(kAnn);
  asks(kAnn, Interrupt{SIGINT});
  EXPECT_EQ(told(kAnn), "got SIGINT; not starting the job again | status 125");
  EXPECT_THAT(did(), testing::EndsWith("end 1 | leave | hang up | exit"));
}

TEST_F(APlainRun, GivesUpOnASilentHead) {
  submits(kAnn, "-np 1");
  head_is_silent_ = true;
  pass(89s);
  EXPECT_EQ(told(kAnn), "1 running");
  pass(1s);
  EXPECT_EQ(told(kAnn), "lost the head daemon on this machine: no heartbeat for 80 s | status 125");
  EXPECT_THAT(did(), testing::EndsWith("hang up | exit"));
}

TEST_F(APlainRun, DeclinesAMalformedJob) {
  std::vector<Submit> jobs(7, job("-np 1"));
  jobs[0].chosen.clear();
  jobs[1].chosen = {{kN2}};
  jobs[2].chosen = {{kN0}, {kN0}};
  jobs[3].declared.clear();
  jobs[4].placement.programs.clear();
  jobs[5].spec.description.programs = {{}};
  jobs[6].spec.queue = QueueSpec{2};
  for (const Submit& malformed : jobs) {
    submits(kAnn, malformed);
    EXPECT_EQ(told(kAnn), "declined: the request makes no sense");
  }
  EXPECT_EQ(did(), "");
}

TEST_F(AKeptTree, IsReusedUntilItHasBeenIdleTooLong) {
  pass(59s);
  submits(kBob, "-np 1 --keep 60");
  pass(100s);
  ranks_exit(2);
  pass(59s);
  EXPECT_EQ(did(), "run 2 on n0");
  EXPECT_EQ(told(kBob), "1 running | status 0");
  pass(1s);
  EXPECT_EQ(did(), "leave | hang up | exit");
}

TEST_F(AKeptTree, DeclinesASecondJobWhileItIsBusy) {
  submits(kBob, "-np 1 --keep 60");
  submits(kCy, "-np 1 --keep 60");
  is_killed(kCy);
  EXPECT_EQ(told(kCy), "declined: it is busy");
  EXPECT_EQ(did(), "run 2 on n0");
}

TEST_F(AKeptTree, IsGivenUpAfterTwoSecondsWithoutAnAnswer) {
  head_is_silent_ = true;
  submits(kBob, "-np 1 --keep 60");
  pass(1999ms);
  EXPECT_EQ(told(kBob), "");
  pass(1ms);
  EXPECT_EQ(told(kBob), "declined: it is broken");
  EXPECT_EQ(did(), "hang up | exit");
}

TEST_F(AKeptTree, EndsWhenItLosesAHost) {
  loses(kN1);
  EXPECT_EQ(did(), "leave | hang up | exit");
}

TEST_F(APool, StartsAndOutlivesItsStarter) {
  begin_pool();
  EXPECT_EQ(told(kAnn), "0 running, 0 waiting, 2 free, 2 free");
  is_killed(kAnn);
  pass(1h);
  EXPECT_EQ(did(), "head | add n0 | add n1");
}

TEST_F(APool, FailsToStartIfAHostIsBad) {
  unreachable_ = {kN1};
  begin_pool();
  EXPECT_EQ(told(kAnn), "0 running, 0 waiting, 2 free, down, ending");
  EXPECT_EQ(did(), "head | add n0 | add n1 | leave | hang up | exit");
}

TEST_F(APool, StartsWithoutABadHostIfAskedTo) {
  unreachable_ = {kN1};
  tree_.skip_bad_hosts = true;
  begin_pool();
  EXPECT_EQ(told(kAnn), "0 running, 0 waiting, 2 free, down");
  submits(kBob, "");
  EXPECT_EQ(told(kBob), "skipping n1: no route | 2 running");
  submits(kCy, "-np 3");
  EXPECT_THAT(told(kCy), testing::StartsWith("skipping n1: no route | 3 ranks do not fit in 2 slots"));
}

TEST_F(APool, EndsWhenItHasBeenIdleSinceItsLastJob) {
  tree_.idle = 60s;
  run_pool();
  submits(kBob, "-np 1");
  pass(100s);
  ranks_exit(1);
  pass(59s);
  EXPECT_EQ(did(), "run 1 on n0");
  pass(1s);
  EXPECT_EQ(did(), "leave | hang up | exit");
}

TEST_F(APool, EndsRunningAndWaitingJobsWhenItIsStopped) {
  run_pool();
  submits(kBob, "");
  submits(kCy, "");
  told(kCy);
  asks(kAnn, StopPool{});
  EXPECT_EQ(told(kBob), "4 running | the pool lab was stopped; ending 4 ranks | status 143");
  EXPECT_EQ(told(kCy), "the pool lab was stopped | status 143");
  EXPECT_EQ(did(), "run 1 on n0 n0 n1 n1 | end 1 | leave | hang up | exit");
}

TEST_F(APool, RefusesAtOnceAJobThatCanNeverFit) {
  run_pool();
  submits(kBob, "-np 1");
  submits(kCy, "-np 5");
  EXPECT_THAT(told(kCy), testing::MatchesRegex("5 ranks do not fit in 4 slots [^|]* \\| status 125"));
}

TEST_F(APool, SaysOnceThatAJobWaitsAndStartsItWhenThereIsRoom) {
  run_pool();
  submits(kAnn, "-np 1");
  submits(kBob, "-np 2");
  submits(kCy, "-np 3");
  ranks_exit(1);
  asks(kAnn, DescribePool{});
  EXPECT_EQ(told(kAnn), "1 running | status 0 | 1 running, 1 waiting, 1 free, 1 free");
  EXPECT_EQ(told(kCy), "waiting in the pool lab for 3 slots (1 free)");
  ranks_exit(2);
  EXPECT_EQ(told(kCy), "3 running");
}

TEST_F(APool, SizesAJobWithNoCountAgainstAllOfIt) {
  run_pool();
  submits(kBob, "-np 1");
  submits(kCy, "");
  ranks_exit(1);
  EXPECT_EQ(told(kCy), "waiting in the pool lab for 4 slots (3 free) | 4 running");
}

TEST_F(APool, EndsAWaitingJobOnItsTimeOutOrAnInterrupt) {
  run_pool();
  submits(kAnn, "");
  submits(kBob, "-np 1 --timeout 5");
  submits(kCy, "-np 1");
  pass(5s);
  asks(kCy, Interrupt{SIGINT});
  EXPECT_THAT(told(kBob), testing::EndsWith("5 s, still waiting for room in the pool lab | status 124"));
  EXPECT_THAT(told(kCy), testing::EndsWith("got SIGINT | status 130"));
  ranks_exit(1);
  EXPECT_EQ(did(), "run 1 on n0 n0 n1 n1");
}

TEST_F(APool, DoesNotLetSmallJobsStarveALargeOne) {
  run_pool();
  submits(kAnn, "-np 1");
  submits(kBob, "-np 4");
  for (uint64_t run = 3; run < 3 + WaitingLine::kMostPasses; ++run) {
    submits(kCy, "-np 1");
    ranks_exit(run);
    ASSERT_EQ(told(kCy), "1 running | status 0");
  }
  submits(kCy, "-np 1");
  EXPECT_EQ(told(kCy), "waiting in the pool lab for 1 slot (0 free); some room is kept for an earlier job");
  ranks_exit(1);
  EXPECT_THAT(told(kBob), testing::EndsWith("| 4 running"));
  ranks_exit(2);
  EXPECT_EQ(told(kCy), "1 running");
}

TEST_F(APool, LetsAQueueUseSeatsAsTheyAreFreed) {
  run_pool();
  submits(kAnn, "-np 2");
  submits(kBob, queue(4));
  ranks_exit(1);
  ranks_exit(2);
  EXPECT_EQ(did(), "run 1 on n0 n0 | run 2 on n1 n1 | run 2 on n0 n0");
  EXPECT_EQ(told(kBob), "4 running | status 0");
}

TEST_F(APool, MovesATaskWhoseSeatIsTakenToWhatIsFreeOnItsHost) {
  run_pool();
  submits(kAnn, "-np 1");
  submits(kBob, queue(2, "-N 1"));
  submits(kCy, "-np 2");
  EXPECT_EQ(did(), "run 1 on n0 | run 2 on n0 (moved to CPU 1) n1");
  EXPECT_EQ(told(kCy), "waiting in the pool lab for 2 slots (1 free)");
}

TEST_F(APool, KeepsAQueueWhenAHostThatItNeverUsedIsShutDown) {
  run_pool();
  submits(kBob, queue(1));
  is_signalled(kN1);
  loses(kN1);
  ranks_exit(1);
  EXPECT_EQ(told(kBob), "1 running | status 0");
}

TEST_F(APool, PlacesAQueueAgainThatLosesItsHostsOrTheHeadBeforeItsFirstTask) {
  run_pool();
  submits(kAnn, "");
  submits(kBob, queue(1));
  head_crashes();
  pass(1s);
  loses(kN0);
  loses(kN1);
  did();
  pass(20s);
  EXPECT_THAT(did(), testing::ContainsRegex("run . on n.$"));
  EXPECT_THAT(told(kBob), testing::Not(HasSubstr("status")));
}

TEST_F(APool, FreesTheRoomOfEndedRanksWhileTheirReaderIsBlocked) {
  run_pool();
  submits(kBob, "");
  submits(kCy, "-np 1");
  output_is_blocked_ = true;
  ranks_exit(1);
  EXPECT_EQ(did(), "run 1 on n0 n0 n1 n1 | run 2 on n0");
  EXPECT_EQ(told(kBob), "4 running");
}

TEST_F(APool, GivesNoRoomToAWaitingJobWhileItIsStopped) {
  run_pool();
  submits(kAnn, "");
  submits(kBob, "");
  asks(kBob, Interrupt{SIGTSTP});
  ranks_exit(1);
  EXPECT_EQ(did(), "run 1 on n0 n0 n1 n1");
  asks(kBob, Interrupt{SIGCONT});
  EXPECT_EQ(did(), "run 2 on n0 n0 n1 n1");
}

TEST_F(APool, DoesNotRestartAJobWhileItIsStopped) {
  run_pool();
  submits(kBob, "-np 1 --restarts 1");
  loses(kN0);
  asks(kBob, Interrupt{SIGTSTP});
  pass(20s);
  EXPECT_THAT(did(), testing::Not(HasSubstr("run 2")));
  asks(kBob, Interrupt{SIGCONT});
  EXPECT_EQ(did(), "run 2 on n0");
}

TEST_F(APool, HasItsHostsDownWhileTheHeadCannotStart) {
  run_pool();
  head_crashes();
  head_is_silent_ = true;
  pass(1s);
  head_crashes();
  head_is_silent_ = false;
  submits(kBob, "-np 1");
  EXPECT_EQ(told(kBob), "waiting in the pool lab for n[0-1] to come back");
  pass(10s);
  EXPECT_EQ(told(kBob), "1 running");
}

TEST_F(APool, FreesTheRoomOfAKilledClient) {
  run_pool();
  submits(kBob, "");
  submits(kCy, "-np 1");
  is_killed(kBob);
  EXPECT_EQ(did(), "run 1 on n0 n0 n1 n1 | end 1 | run 2 on n0");
}

TEST_F(APool, FailsOnlyALostHostsJobsAndHoldsItsRoomUntilTheirRanksMustHaveEnded) {
  run_pool();
  submits(kAnn, "-np 2");
  submits(kBob, "-np 2");
  did();
  unreachable_ = {kN1};
  loses(kN1, 20s);
  EXPECT_EQ(told(kAnn), "2 running");
  EXPECT_EQ(told(kBob), "2 running | lost n1 (started from this machine): reset | status 125");
  submits(kCy, "-np 2");
  pass(1s);
  EXPECT_EQ(did(), "end 2 | add n1");
  unreachable_.clear();
  pass(29s);
  EXPECT_EQ(did(), "add n1");
  pass(1s);
  EXPECT_EQ(did(), "run 3 on n1 n1");
}

TEST_F(APool, LetsAJobWaitForAHostToComeBack) {
  run_pool();
  loses(kN1);
  submits(kBob, "-np 3");
  pass(1s);
  EXPECT_EQ(told(kBob), "waiting in the pool lab for n1 to come back | 3 running");
}

TEST_F(APool, BuildsANewTreeWhenTheHeadIsLost) {
  run_pool();
  submits(kBob, "");
  did();
  head_crashes();
  EXPECT_EQ(told(kBob), "4 running | lost the head daemon on this machine: crashed | status 125");
  pass(1s);
  submits(kCy, "-np 1");
  pass(9s);
  EXPECT_EQ(did(), "hang up | head | add n0 | add n1");
  pass(1s);
  EXPECT_EQ(did(), "run 2 on n0");
}

TEST_F(APool, KeepsAWaitingJobWhenTheHeadIsLost) {
  run_pool();
  submits(kBob, "");
  submits(kCy, "-np 1");
  head_crashes();
  pass(11s);
  EXPECT_EQ(told(kCy), "waiting in the pool lab for 1 slot (0 free) | 1 running");
}

}  // namespace
}  // namespace plaunch
