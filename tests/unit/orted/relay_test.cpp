#include "orted/relay/relay.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using wire::Feed;

constexpr uint32_t kSelf = 0;
constexpr std::array<uint32_t, 3> kHosts{kSelf, 1, 2};

/// The tree of host 0, with the children 1 and 2.
class SmallTree : Tree::Actions {
 public:
  SmallTree() {
    tree.begin(Instant());
    for (const HostId child : {HostId{1}, HostId{2}}) tree.spawner().on_hello(child, {}, Instant());
  }

  Tree tree{*this, {.self = HostId{kSelf}, .share = {{.host = HostId{1}}, {.host = HostId{2}}}}};

 private:
  void to_parent(wire::TreeUp /*message*/) override {}
  void to_children(std::span<const HostId> /*children*/, wire::TreeDown /*message*/) override {}
  void connect(const Route& /*route*/, const Attempt& /*attempt*/) override {}
  void disconnect(HostId /*child*/) override {}
  void start_in_batch(std::vector<Route> /*routes*/) override {}
  void exit() override {}
  void on_child_added(HostId /*child*/) override {}
  void on_child_removed(HostId /*child*/) override {}
  void on_hosts_gone(const std::vector<HostId>& /*hosts*/) override {}
  void on_abandoned() override {}
};

/// A run on all of a SmallTree, with rank N on host N, that writes down what it sends.
class ARelay : public testing::Test, Relay::Actions {
 protected:
  void prepare(bool is_queue = false) {
    relay_.emplace(
        static_cast<Relay::Actions&>(*this), below_.tree, RunId{1},
        wire::Prepare{.job = {.grace = 5s, .is_queue = is_queue}, .output_window = wire::kLocalWindow});
    did();
  }
  /// Brings it to where the ranks have been asked for, of which 1 and 2 read stdin. Forgets what that took.
  void run(bool is_queue = false) {
    prepare(is_queue);
    wire::Start start;
    wire::RunTasks run;
    for (const uint32_t host : kHosts) {
      is_ready(host);
      start.hosts.push_back({.host = host_at(host), .seats = {{.rank = host, .reads_stdin = host != kSelf}}});
      run.tasks.push_back({.host = host_at(host), .rank = host});
    }
    down(start);
    down(run);
    did();
  }
  void down(wire::JobDown message) {
    relay_->from_parent(std::move(message));
    relay_->advance(now_);
  }
  void up(uint32_t from, wire::JobUp message) {
    relay_->from_branch(from == kSelf ? kOwnRanks : Branch{host_at(from)}, std::move(message), now_);
    relay_->advance(now_);
  }
  void is_ready(uint32_t host, wire::Problem problem = wire::Problem::none) {
    up(host, wire::Ready{{{{{problem}}, {{host_at(host)}}}}});
  }
  void prints(uint32_t host, const std::string& text) {
    up(host, wire::Outputs{{{.rank = host, .data = text}}});
  }
  void exits(uint32_t host, int code = 0) { up(host, wire::Exits{{{.rank = host, .code = code}}}); }
  void loses(uint32_t child) {
    relay_->on_hosts_gone({host_at(child)}, now_);
    relay_->on_child_removed(host_at(child));
    relay_->advance(now_);
  }
  void pass(Millis span) {
    now_ += span;
    if (has_passed(relay_->deadline(), now_)) relay_->advance(now_);
  }
  /// What it has sent since the last call; up, unless it says where to.
  std::string did() { return joined(std::exchange(log_, {}), " | "); }
  Relay& relay() { return *relay_; }

 private:
  static std::string text_of(const wire::Ready& ready) {
    std::string text = "ready";
    for (const wire::Ready::Group& group : ready.groups) {
      Strings hosts;
      for (const wire::Ready::Member& member : group.members) hosts.push_back(formatted("{}", member.host));
      text += formatted(" [{}]", joined(hosts, " "));
    }
    return text;
  }
  static std::string text_of(const wire::Outputs& outputs) {
    std::string text = "output";
    for (const wire::Output& output : outputs.pieces) text += " " + output.data.substr(0, 4);
    return text;
  }
  static std::string text_of(const wire::Exits& exits) {
    std::string text = "exits";
    for (const wire::RankExit& exit : exits.ranks) text += formatted(" {}", exit.rank);
    return text;
  }
  static std::string text_of(const wire::Consumed& consumed) {
    return formatted("{} {}", consumed.feed == Feed::files ? "files" : "input",
                     consumed.total ? std::to_string(*consumed.total) : "unwanted");
  }
  static std::string text_of(const wire::MpiWaiting& waiting) {
    return formatted("{} {}", waiting.by_pmix ? "pmix" : "pmi1", waiting.session);
  }
  static std::string text_of(const wire::Started& started) { return formatted("started {}", started.hosts); }
  static std::string text_of(const wire::Credit& credit) { return formatted("credit {}", credit.amount); }
  static std::string text_of(const wire::Signal& signal) { return signal_name(signal.number); }
  static std::string text_of(const wire::Input& input) { return input.data; }
  static std::string text_of(const wire::FilePiece& piece) { return piece.name; }
  static std::string text_of(const wire::JobFailure&) { return "failure"; }
  static std::string text_of(const wire::LayoutWanted&) { return "layout wanted"; }
  static std::string text_of(const wire::Finish&) { return "finish"; }
  static std::string text_of(const wire::Swept&) { return "swept"; }
  static std::string text_of(const wire::Done&) { return "done"; }
  static std::string text_of(const auto&) { return "another message"; }

  void note(const std::string& start, const auto& message) {
    log_.push_back(start + std::visit([](const auto& each) { return text_of(each); }, message));
  }
  void to_parent(wire::FromJob sent) override { note("", sent.message); }
  void to_children(std::span<const HostId> children, wire::ToJob sent) override {
    for (const HostId child : children) note(formatted("{}: ", child), sent.message);
  }
  void to_ranks(wire::ToJob sent) override { note("ranks: ", sent.message); }

  Instant now_;
  Strings log_;
  SmallTree below_;
  std::optional<Relay> relay_;
};

TEST_F(ARelay, SendsOneReadyWithLikeAnswersListedOnce) {
  prepare();
  is_ready(kSelf);
  is_ready(1, wire::Problem::not_found);
  EXPECT_EQ(did(), "");
  is_ready(2);
  EXPECT_EQ(did(), "ready [0 2] [1]");
}

TEST_F(ARelay, SendsReadyEarlyWhenAHostIsSlow) {
  prepare();
  is_ready(kSelf);
  pass(249ms);
  is_ready(1);
  EXPECT_EQ(did(), "");
  pass(1ms);
  EXPECT_EQ(did(), "ready [0 1]");
  is_ready(2);
  EXPECT_EQ(did(), "ready [2]");
}

TEST_F(ARelay, SendsWhatItHeldAtALossAndWaitsForNoLostHost) {
  prepare();
  is_ready(1);
  loses(2);
  EXPECT_EQ(did(), "ready [1]");
  is_ready(kSelf);
  EXPECT_EQ(did(), "ready [0]");
}

TEST_F(ARelay, MergesStartedAndExits) {
  run();
  for (const uint32_t host : kHosts) up(host, wire::Started{1});
  EXPECT_EQ(did(), "started 3");
  for (const uint32_t host : kHosts) exits(host);
  EXPECT_EQ(did(), "exits 0 1 2");
  EXPECT_EQ(relay().deadline(), std::nullopt);
}

TEST_F(ARelay, HoldsAnExitOnlyForAMomentAndSendsItAfterStarted) {
  run();
  up(1, wire::Started{1});
  exits(1);
  pass(49ms);
  EXPECT_EQ(did(), "");
  pass(1ms);
  EXPECT_EQ(did(), "started 1 | exits 1");
}

TEST_F(ARelay, NeedsNoGraceUntilItHasBeenGivenTasks) {
  prepare();
  EXPECT_EQ(relay().grace(), 0s);
  run();
  EXPECT_EQ(relay().grace(), 5s);
}

TEST_F(ARelay, HoldsNoExitOfAQueue) {
  run(true);
  exits(1);
  EXPECT_EQ(did(), "exits 1");
}

TEST_F(ARelay, MergesSmallOutputButHoldsNoLargeOne) {
  run();
  prints(1, "a");
  pass(4ms);
  prints(2, "b");
  EXPECT_EQ(did(), "");
  pass(1ms);
  EXPECT_EQ(did(), "output a b");
  prints(1, "c");
  prints(2, std::string(wire::kLocalWindow / 4, 'x'));
  EXPECT_EQ(did(), "output c xxxx");
}

TEST_F(ARelay, HoldsNoOutputOnceTheJobHasHadInput) {
  run();
  down(wire::Input{"question"});
  did();
  prints(1, "a");
  EXPECT_EQ(did(), "output a");
}

TEST_F(ARelay, IsDoneBeforeFinishOnceAllItsBranchesAre) {
  run();
  for (const uint32_t host : kHosts) {
    EXPECT_FALSE(relay().is_done());
    exits(host);
    up(host, wire::Done{});
  }
  EXPECT_EQ(did(), "exits 0 1 2 | done");
}

TEST_F(ARelay, SendsFinishOnlyToTheBranchesThatAreNotDone) {
  run();
  up(1, wire::Done{});
  down(wire::Finish{});
  EXPECT_EQ(did(), "2: finish | ranks: finish");
}

TEST_F(ARelay, SendsAFailureAtOnceAndAfterWhatItHeld) {
  run();
  up(1, wire::Started{1});
  exits(1);
  prints(2, "a");
  EXPECT_EQ(did(), "");
  exits(2, 3);
  EXPECT_EQ(did(), "started 1 | output a | exits 1 2");
  prints(kSelf, "b");
  up(kSelf, wire::JobFailure{});
  EXPECT_EQ(did(), "output b | failure");
}

TEST_F(ARelay, SendsWhatItHeldBeforeDone) {
  run();
  down(wire::Finish{});
  exits(1);
  prints(2, "a");
  for (const uint32_t host : kHosts) up(host, wire::Done{});
  EXPECT_EQ(did(), "1: finish | 2: finish | ranks: finish | output a | exits 1 | done");
  EXPECT_TRUE(relay().is_done());
}

TEST_F(ARelay, SaysOnceThatItIsSweptWhileABranchStillHasOutput) {
  run();
  down(wire::Finish{});
  did();
  up(1, wire::Swept{});
  up(2, wire::Done{});
  EXPECT_EQ(did(), "");
  up(kSelf, wire::Swept{});
  up(1, wire::Done{});
  EXPECT_EQ(did(), "swept");
  up(kSelf, wire::Done{});
  EXPECT_EQ(did(), "done");
}

TEST_F(ARelay, TellsWhatTheSlowestBranchThatIsLeftHasConsumed) {
  prepare();
  down(wire::FilePiece{"file"});
  up(kSelf, wire::Consumed{Feed::files, 30});
  up(1, wire::Consumed{Feed::files, 20});
  EXPECT_EQ(did(), "1: file | 2: file | ranks: file");
  up(2, wire::Consumed{Feed::files, 10});
  up(1, wire::Consumed{Feed::files, 25});
  EXPECT_EQ(did(), "files 10");
  loses(2);
  EXPECT_EQ(did(), "files 25");
}

TEST_F(ARelay, FeedsInputOnlyToTheBranchesThatStillReadIt) {
  run();
  down(wire::Input{"a"});
  up(1, wire::Consumed{Feed::input, 1});
  EXPECT_EQ(did(), "1: a | 2: a");
  up(2, wire::Consumed{Feed::input});
  down(wire::Input{"b"});
  loses(1);
  EXPECT_EQ(did(), "input 1 | 1: b | input unwanted");
}

TEST_F(ARelay, AsksForTheLayoutOnceAndTellsOfEachMpiWaitOnce) {
  run();
  for (const uint32_t host : kHosts) {
    up(host, wire::LayoutWanted{});
    up(host, wire::MpiWaiting{1, false});
  }
  up(1, wire::MpiWaiting{1, true});
  up(1, wire::MpiWaiting{2, false});
  EXPECT_EQ(did(), "layout wanted | pmi1 1 | pmix 1 | pmi1 2");
}

TEST_F(ARelay, OnceAbandonedEndsItsOwnRanksAndSendsNothingUp) {
  run();
  prints(1, "held");
  relay().abandon();
  EXPECT_EQ(did(), "ranks: credit 1048576 | ranks: SIGTERM | ranks: finish");
  down(wire::Finish{});
  prints(kSelf, "a");
  exits(kSelf, 1);
  up(kSelf, wire::JobFailure{});
  pass(1s);
  EXPECT_FALSE(relay().is_done());
  up(kSelf, wire::Done{});
  EXPECT_EQ(did(), "ranks: credit 129");
  EXPECT_TRUE(relay().is_done());
}

}  // namespace
}  // namespace plaunch
