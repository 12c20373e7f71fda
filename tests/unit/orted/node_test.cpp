#include "orted/tree/node.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr HostId kSelf = 0;
constexpr bool kAsHead = true;

/// The daemon of host 0, that writes down what it does. Its children are 1, with 2 and 3 below it, and 4,
/// with 5 and 6. As a sender, kSelf is its own ranks. Only this class knows the messages.
class ANode : public testing::Test, Node::World {
 protected:
  void begin(bool is_head = false) {
    wire::Setup setup{.self = kSelf,
                      .is_head = is_head,
                      .output_window = kWindow,
                      .options = {.radix = 2, .heartbeat_timeout = 8s}};
    for (HostId host = 1; host <= 6; ++host) setup.share.push_back({.host = host});
    node_.emplace(static_cast<Node::World&>(*this), std::move(setup), now_);
  }
  /// Brings it to where both children are up and have the job, and forgets what that took.
  void run(bool is_head = false) {
    begin(is_head);
    prepare();
    hello(1);
    hello(4);
    did();
  }
  void hello(HostId child) { node_->spawner().on_hello(child, {}, now_); }
  void prepare() { down(wire::Prepare{}); }
  void start(std::initializer_list<HostId> hosts) {
    wire::Start message;
    for (const HostId host : hosts) message.hosts.push_back({.host = host});
    down(message);
  }
  void finish() { down(wire::Finish{}); }
  void repay() { down(wire::Credit{kWindow}); }
  void parent_asks_peer(HostId to) { down(wire::PeerData{.to = to}); }
  void parent_closes() { node_->on_parent_closed(now_); }
  void prints_a_window(HostId from) {
    up(from, wire::Output{.data = std::string(kWindow - wire::kOutputOverhead, 'x')});
  }
  void done(HostId from) { up(from, wire::Done{}); }
  void fences(HostId from, uint32_t nodes, const std::string& data, uint32_t needed = 0) {
    up(from, wire::Fence{"key", nodes, needed, data});
  }
  void asks_peer(HostId from, HostId to) { up(from, wire::PeerData{.to = to}); }
  void hands_back(HostId from, HostId host) { up(from, wire::HandBack{{{.host = host, .head_only = true}}}); }
  void reports_lost(HostId from, HostId host) { up(from, wire::HostLost{host, from, "reset"}); }
  void closes(HostId child) { node_->on_child_closed(child, "closed", now_); }
  void pass(Millis span) {
    const Instant end = now_ + span;
    while (has_passed(node_->deadline(), end)) {
      now_ = std::max(now_, *node_->deadline());
      if (!parent_is_silent_) node_->heard_parent();
      for (const HostId child : talking_children_) node_->heard_child(child);
      node_->on_time(now_);
    }
    now_ = end;
  }
  /// What it has done since the last call.
  std::string did() { return joined(std::exchange(log_, {}), " | "); }

  bool parent_is_silent_ = false;
  std::vector<HostId> talking_children_{1, 4};

 private:
  static constexpr uint32_t kWindow = 1000;

  void down(wire::Message message) { node_->from_parent(std::move(message), now_); }
  void up(HostId from, wire::Message message) {
    from == kSelf ? node_->from_ranks(std::move(message), now_)
                  : node_->from_child(from, std::move(message), now_);
  }

  static std::string hosts_of(const auto& items) {
    std::string text;
    for (const auto& item : items) text += formatted(" {}", item.host);
    return text;
  }
  static std::string text_of(const wire::Setup& setup) { return "setup" + hosts_of(setup.share); }
  static std::string text_of(const wire::Start& start) { return "start" + hosts_of(start.hosts); }
  static std::string text_of(const wire::HandBack& back) { return "hand back" + hosts_of(back.routes); }
  static std::string text_of(const wire::Prepare&) { return "prepare"; }
  static std::string text_of(const wire::Finish&) { return "finish"; }
  static std::string text_of(const wire::Done&) { return "done"; }
  static std::string text_of(const wire::Output&) { return "output"; }
  static std::string text_of(const wire::Credit&) { return "credit"; }
  static std::string text_of(const wire::Heartbeat&) { return "beat"; }
  static std::string text_of(const wire::PeerData& peer) { return formatted("for {}", peer.to); }
  static std::string text_of(const wire::Fence& fence) {
    return formatted("fence of {} {}", fence.nodes_in, fence.data);
  }
  static std::string text_of(const wire::FenceDone& fence) { return "fenced " + fence.data; }
  static std::string text_of(const wire::Signal& signal) {
    return (signal.ends_job ? "end by " : "pass ") + signal_name(signal.number);
  }
  static std::string text_of(const wire::HostLost& lost) {
    std::string text = formatted("lost {}", lost.host);
    for (const HostId host : lost.below) text += formatted(" {}", host);
    return formatted("{} ({})", text, lost.cause);
  }
  static std::string text_of(const auto&) { return "another message"; }

  void note(const std::string& to, const wire::Message& message) {
    log_.push_back(to + ": " + std::visit([](const auto& each) { return text_of(each); }, message));
  }
  void to_parent(wire::Message message) override { note("up", message); }
  void to_child(HostId child, const wire::Message& message) override { note(std::to_string(child), message); }
  void to_ranks(const wire::Message& message) override { note("ranks", message); }
  void connect(const Route& route, const Attempt& /*attempt*/) override {
    log_.push_back(formatted("connect {}", route.host));
  }
  void disconnect(HostId child) override { log_.push_back(formatted("disconnect {}", child)); }
  bool keep_at(const std::string& /*socket*/) override { return false; }
  void exit() override { log_.emplace_back("exit"); }

  Instant now_;
  Strings log_;
  std::optional<Node> node_;
};

TEST_F(ANode, GivesTheJobToChildrenThatComeLate) {
  begin();
  hello(1);
  prepare();
  EXPECT_EQ(did(), "connect 1 | connect 4 | 1: setup 2 3 | 1: prepare | ranks: prepare");
  hello(4);
  EXPECT_EQ(did(), "4: setup 5 6 | 4: prepare");
}

TEST_F(ANode, SplitsStartAmongTheBranchesWithRanks) {
  run();
  start({0, 1, 3});
  EXPECT_EQ(did(), "1: start 1 3 | ranks: start 0");
}

TEST_F(ANode, IsDoneAfterEveryBranchAndExitsAfterItsChildren) {
  run();
  finish();
  done(1);
  done(1);
  done(kSelf);
  EXPECT_EQ(did(), "1: finish | 4: finish | ranks: finish");
  done(4);
  closes(1);
  EXPECT_EQ(did(), "up: done | disconnect 1");
  closes(4);
  EXPECT_EQ(did(), "disconnect 4 | exit");
}

TEST_F(ANode, IsNotDoneBeforeItsOwnRanks) {
  run();
  finish();
  done(1);
  done(4);
  EXPECT_EQ(did(), "1: finish | 4: finish | ranks: finish");
  done(kSelf);
  EXPECT_EQ(did(), "up: done");
}

TEST_F(ANode, IsNotDoneWhileOutputWaitsForCredit) {
  run();
  prints_a_window(1);
  prints_a_window(kSelf);
  finish();
  for (const HostId branch : {kSelf, 1U, 4U}) done(branch);
  EXPECT_EQ(did(), "up: output | 1: finish | 4: finish | ranks: finish");
  repay();
  EXPECT_EQ(did(), "up: output | up: done");
}

TEST_F(ANode, MergesAFenceOfAllButPassesOnAFenceOfSome) {
  run();
  start({0, 1, 2, 5});
  did();
  fences(1, 2, "a");
  fences(kSelf, 1, "b");
  EXPECT_EQ(did(), "");
  fences(4, 1, "c");
  fences(4, 1, "d", 2);
  EXPECT_EQ(did(), "up: fence of 4 abc | up: fence of 1 d");
}

TEST_F(ANode, AsTheHeadAnswersAFenceOnceItHasTheNodesNeeded) {
  run(kAsHead);
  start({0, 1, 4});
  did();
  fences(4, 1, "a", 2);
  fences(1, 1, "b", 2);
  EXPECT_EQ(did(), "1: fenced ab | 4: fenced ab | ranks: fenced ab");
}

TEST_F(ANode, RoutesPeerDataTheShortestWay) {
  run();
  asks_peer(1, 6);
  asks_peer(4, kSelf);
  asks_peer(kSelf, 9);
  parent_asks_peer(3);
  parent_asks_peer(9);
  EXPECT_EQ(did(), "4: for 6 | ranks: for 0 | up: for 9 | 1: for 3");
}

TEST_F(ANode, ReportsALostChildWithTheHostsStillBelowIt) {
  run();
  reports_lost(4, 5);
  closes(4);
  closes(1);
  EXPECT_EQ(
      did(),
      "up: lost 5 (reset) | disconnect 4 | up: lost 4 6 (closed) | disconnect 1 | up: lost 1 2 3 (closed)");
  finish();
  done(kSelf);
  EXPECT_EQ(did(), "ranks: finish | up: done | exit");
}

TEST_F(ANode, BeatsOnEveryLinkAndDropsASilentChild) {
  talking_children_ = {1};
  run();
  pass(1s);
  EXPECT_EQ(did(), "up: beat | 1: beat | 4: beat");
  pass(7s);
  EXPECT_THAT(did(), testing::Not(HasSubstr("lost")));
  pass(1s);
  EXPECT_EQ(did(), "up: beat | 1: beat | 4: beat | disconnect 4 | up: lost 4 5 6 (no heartbeat for 8 s)");
}

TEST_F(ANode, EndsItsRanksWithoutBlockingThemWhenItsParentIsLost) {
  run();
  parent_closes();
  EXPECT_EQ(did(), "disconnect 1 | disconnect 4 | ranks: credit | ranks: end by SIGTERM | ranks: finish");
  prints_a_window(kSelf);
  done(kSelf);
  EXPECT_EQ(did(), "ranks: credit | exit");
}

TEST_F(ANode, GivesUpOnASilentParent) {
  parent_is_silent_ = true;
  run();
  pass(8s);
  did();
  pass(1s);
  EXPECT_EQ(did(), "disconnect 1 | disconnect 4 | ranks: credit | ranks: end by SIGTERM | ranks: finish");
}

TEST_F(ANode, AsTheHeadBearsASilentLauncher) {
  parent_is_silent_ = true;
  run(kAsHead);
  pass(60s);
  did();
  pass(1s);
  EXPECT_EQ(did(), "up: beat | 1: beat | 4: beat");
}

TEST_F(ANode, PassesAHandBackUpAndForgetsTheWayToIt) {
  run();
  hands_back(1, 2);
  asks_peer(kSelf, 2);
  EXPECT_EQ(did(), "up: hand back 2 | up: for 2");
}

TEST_F(ANode, AsTheHeadStartsWhatIsHandedBack) {
  run(kAsHead);
  hands_back(1, 2);
  hello(2);
  start({2, 3});
  EXPECT_EQ(did(), "connect 2 | 2: setup | 2: prepare | 1: start 3 | 2: start 2");
}

}  // namespace
}  // namespace plaunch
