#include "orted/node.hpp"

#include <csignal>

#include "launcher/client/wording.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr uint32_t kSelf = 0;
constexpr bool kAsHead = true;
constexpr RunId kFirstRun{1};
constexpr RunId kSecondRun{2};

/// The daemon of host 0, that writes down what it does. Its children are 1, with 2 and 3 below it, and 4,
/// with 5 and 6. As a sender, kSelf is its own ranks. Only this class knows the messages.
class ANode : public testing::Test, Node::Actions {
 protected:
  void begin(bool is_head = false) {
    std::vector<Route> routes;
    for (uint32_t host = 1; host <= 6; ++host) routes.push_back({.host = host_at(host)});
    wire::Setup setup{
        .self = host_at(kSelf), .is_head = is_head, .options = {.radix = 2, .heartbeat_timeout = 8s}};
    if (!is_head) setup.share = routes;
    node_.emplace(static_cast<Node::Actions&>(*this), std::move(setup), now_);
    if (is_head) node_->from_parent(wire::AddHosts{routes}, now_);
  }
  /// Brings it to where both children are up and have the job, and forgets what that took.
  void run(bool is_head = false) {
    begin(is_head);
    prepare();
    hello(1);
    hello(4);
    did();
  }
  void hello(uint32_t child) {
    node_->in_tree(now_, [&](Tree& tree) { tree.spawner().on_hello(host_at(child), {}, now_); });
  }
  /// With no hosts, it is for all.
  void prepare(std::initializer_list<uint32_t> hosts = {}) {
    wire::Prepare message{.job = {.grace = 2s}, .output_window = kWindow};
    if (hosts.size() > 0) message.hosts.emplace();
    for (const uint32_t host : hosts) message.hosts->push_back(host_at(host));
    down(message);
  }
  void start(std::initializer_list<uint32_t> hosts) {
    wire::Start message;
    for (const uint32_t host : hosts) message.hosts.push_back({.host = host_at(host)});
    down(message);
  }
  void start_a_rank() { down(wire::RunTasks{{{.host = host_at(kSelf)}}}); }
  void interrupt() { down(wire::Signal{SIGINT}); }
  void finish() { down(wire::Finish{}); }
  void repay() { down(wire::Credit{kWindow}); }
  void leave() { node_->from_parent(wire::Leave{}, now_); }
  void parent_asks_peer(uint32_t to) { down(wire::PeerData{.to = host_at(to)}); }
  void parent_closes() {
    node_->in_tree(now_, [](Tree& tree) { tree.abandon(); });
  }
  void is_signalled() { node_->on_signal(143, {Fault::Kind::daemon_signalled, SIGTERM}, now_); }
  void prints_a_window(uint32_t from) {
    up(from, wire::Outputs{{{.data = std::string(kWindow - wire::kOutputOverhead, 'x')}}});
  }
  void done(uint32_t from) { up(from, wire::Done{}); }
  void all_done() {
    for (const uint32_t branch : {kSelf, 1U, 4U}) done(branch);
  }
  void fences(uint32_t from, uint32_t nodes, const std::string& data) {
    up(from, wire::Fence{"key", nodes, data});
  }
  void asks_peer(uint32_t from, uint32_t to) { up(from, wire::PeerData{.to = host_at(to)}); }
  void joins(uint32_t child) { tells(child, wire::Joined{{{.members = {{host_at(child)}}}}}); }
  void is_ready(uint32_t from) { up(from, wire::Ready{{{.members = {{host_at(from)}}}}}); }
  void hands_back(uint32_t from, uint32_t host) {
    tells(from, wire::HandBack{{{.host = host_at(host), .head_only = true}}});
  }
  void reports_lost(uint32_t from, uint32_t host) {
    tells(from, wire::HostLost{
                    host_at(host), host_at(from), {.kind = Fault::Kind::link_closed, .detail = "reset"}});
  }
  void says_goodbye(uint32_t child) { tells(child, wire::Goodbye{}); }
  void closes(uint32_t child) {
    const Fault fault{.kind = Fault::Kind::link_closed, .detail = "closed"};
    node_->in_tree(now_, [&](Tree& tree) { tree.on_child_closed(host_at(child), fault, now_); });
  }
  void pass(Millis span) {
    const Instant end = now_ + span;
    while (has_passed(node_->deadline(), end)) {
      now_ = std::max(now_, *node_->deadline());
      if (!parent_is_silent_) node_->heard_parent();
      for (const uint32_t child : talking_children_) node_->heard_child(host_at(child));
      node_->on_time(now_);
    }
    now_ = end;
  }
  /// What it has done since the last call. Messages of the second run end in "#2".
  std::string did() { return joined(std::exchange(log_, {}), " | "); }
  size_t runs() const { return node_->runs(); }

  RunId run_ = kFirstRun;  // the one that the calls above are about
  bool parent_is_silent_ = false;
  std::vector<uint32_t> talking_children_{1, 4};
  size_t calls_to_children_ = 0;

 private:
  // Too much to be held back for merging.
  static constexpr uint32_t kWindow = 8192;

  void down(wire::JobDown message) { node_->from_parent(wire::ToJob{run_, std::move(message)}, now_); }
  void up(uint32_t from, wire::JobUp message) {
    if (from == kSelf) return node_->from_ranks({run_, std::move(message)}, now_);
    node_->from_child(host_at(from), wire::FromJob{run_, std::move(message)}, now_);
  }
  void tells(uint32_t child, wire::TreeUp message) {
    node_->from_child(host_at(child), std::move(message), now_);
  }

  static std::string hosts_of(const auto& items) {
    std::string text;
    for (const auto& item : items) text += formatted(" {}", item.host);
    return text;
  }
  static std::string hosts_of(const std::vector<HostId>& hosts) {
    std::string text;
    for (const HostId host : hosts) text += formatted(" {}", host);
    return text;
  }
  static std::string text_of(const wire::Setup& setup) { return "setup" + hosts_of(setup.share); }
  static std::string text_of(const wire::Start& start) { return "start" + hosts_of(start.hosts); }
  static std::string text_of(const wire::HandBack& back) { return "hand back" + hosts_of(back.routes); }
  static std::string text_of(const wire::Joined& all) {
    return "joined" + hosts_of(all.groups.at(0).members);
  }
  static std::string text_of(const wire::Ready& all) { return "ready" + hosts_of(all.groups.at(0).members); }
  static std::string text_of(const wire::Prepare& prepare) {
    return "prepare" + (prepare.hosts ? hosts_of(*prepare.hosts) : "");
  }
  static std::string text_of(const wire::Finish&) { return "finish"; }
  static std::string text_of(const wire::Swept&) { return "swept"; }
  static std::string text_of(const wire::Done&) { return "done"; }
  static std::string text_of(const wire::Leave&) { return "leave"; }
  static std::string text_of(const wire::Goodbye&) { return "goodbye"; }
  static std::string text_of(const wire::Outputs&) { return "output"; }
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
    return formatted("lost {}{} ({})", lost.host, hosts_of(lost.below), fault_text(lost.fault));
  }
  static std::string text_of(const wire::HostSignalled& signalled) {
    return formatted("{} signalled, status {}", signalled.host.value(), signalled.status);
  }
  template <class... Messages>
  static std::string text_of(const std::variant<Messages...>& message) {
    return std::visit([](const auto& each) { return text_of(each); }, message);
  }
  static std::string text_of(const auto& other) {
    if constexpr (requires { other.run; }) {
      return text_of(other.message) + (other.run == kFirstRun ? "" : formatted(" #{}", other.run));
    }
    return "another message";
  }

  void to_parent(wire::Up message) override { log_.push_back("up: " + text_of(message)); }
  void to_children(std::span<const HostId> children, const wire::Down& message) override {
    ++calls_to_children_;
    for (const HostId child : children) log_.push_back(formatted("{}: {}", child, text_of(message)));
  }
  void to_ranks(wire::ToJob message) override { log_.push_back("ranks: " + text_of(message)); }
  void connect(const Route& route, const Attempt& /*attempt*/) override {
    log_.push_back(formatted("connect {}", route.host));
  }
  void disconnect(HostId child) override { log_.push_back(formatted("disconnect {}", child)); }
  void start_in_batch(std::vector<Route> routes) override { log_.push_back("batch" + hosts_of(routes)); }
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
  leave();
  done(1);
  done(1);
  done(kSelf);
  EXPECT_EQ(did(), "1: finish | 4: finish | ranks: finish | 1: leave | 4: leave");
  done(4);
  says_goodbye(1);
  closes(1);
  EXPECT_EQ(did(), "up: done | up: goodbye | disconnect 1");
  says_goodbye(4);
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
  all_done();
  EXPECT_EQ(did(), "up: output | 1: finish | 4: finish | ranks: finish | up: swept");
  repay();
  EXPECT_EQ(did(), "up: output | up: done");
}

TEST_F(ANode, MergesAFence) {
  run();
  start({0, 1, 2, 5});
  did();
  fences(1, 2, "a");
  fences(kSelf, 1, "b");
  EXPECT_EQ(did(), "");
  fences(4, 1, "c");
  EXPECT_EQ(did(), "up: fence of 4 abc");
}

TEST_F(ANode, AsTheHeadAnswersAFenceOnceAllHaveEntered) {
  run(kAsHead);
  start({0, 1, 4});
  did();
  fences(kSelf, 1, "");
  fences(4, 1, "a");
  fences(1, 1, "b");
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
  leave();
  done(kSelf);
  EXPECT_EQ(did(), "ranks: finish | up: done | up: goodbye | exit");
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

TEST_F(ANode, PassesOnOneRunsOutputWhileAnotherWaitsForCredit) {
  run();
  prints_a_window(1);
  prints_a_window(1);
  EXPECT_EQ(did(), "up: output");
  run_ = kSecondRun;
  prepare({1});
  prints_a_window(1);
  repay();
  EXPECT_EQ(did(), "1: prepare 1 #2 | up: output #2");
  run_ = kFirstRun;
  repay();
  EXPECT_EQ(did(), "up: output");
}

TEST_F(ANode, FinishesOneRunAndGoesOnWithTheOther) {
  run();
  run_ = kSecondRun;
  prepare({4});
  finish();
  done(4);
  EXPECT_EQ(did(), "4: prepare 4 #2 | 4: finish #2 | up: done #2");
  interrupt();
  prints_a_window(4);
  EXPECT_EQ(did(), "");
  EXPECT_EQ(runs(), 1);
  run_ = kFirstRun;
  interrupt();
  prints_a_window(4);
  EXPECT_EQ(did(), "1: pass SIGINT | 4: pass SIGINT | ranks: pass SIGINT | up: output");
}

TEST_F(ANode, SendsARunOnlyToTheBranchesOfItsHosts) {
  run();
  run_ = kSecondRun;
  prepare({kSelf, 5, 6});
  interrupt();
  prints_a_window(1);
  EXPECT_EQ(did(), "4: prepare 5 6 #2 | ranks: prepare #2 | 4: pass SIGINT #2 | ranks: pass SIGINT #2");
}

TEST_F(ANode, HandsOverABroadcastOnceForAllChildren) {
  run();
  calls_to_children_ = 0;
  interrupt();
  EXPECT_EQ(did(), "1: pass SIGINT | 4: pass SIGINT | ranks: pass SIGINT");
  EXPECT_EQ(calls_to_children_, 1);
}

TEST_F(ANode, EndsEveryRunAndTakesNoNewOneWhenItsParentIsLost) {
  run();
  run_ = kSecondRun;
  prepare({kSelf});
  parent_closes();
  EXPECT_THAT(did(), testing::EndsWith(
                         "ranks: finish | ranks: credit #2 | ranks: end by SIGTERM #2 | ranks: finish #2"));
  done(kSelf);
  prepare({kSelf});
  EXPECT_EQ(did(), "");
  run_ = kFirstRun;
  done(kSelf);
  EXPECT_EQ(did(), "exit");
}

TEST_F(ANode, WhenSignalledEndsItsOwnRanksAndExitsAfterTheirLastWords) {
  run();
  is_signalled();
  prints_a_window(kSelf);
  EXPECT_EQ(did(), "up: 0 signalled, status 143 | ranks: end by SIGTERM | up: output");
  finish();
  all_done();
  EXPECT_EQ(did(), "1: finish | 4: finish | ranks: finish | up: done | disconnect 1 | disconnect 4 | exit");
}

TEST_F(ANode, WhenSignalledWaitsForFinishOnlyASecondBeyondTheGraceTime) {
  run();
  start_a_rank();
  is_signalled();
  pass(2999ms);
  EXPECT_THAT(did(), testing::Not(HasSubstr("disconnect")));
  pass(1ms);
  done(kSelf);
  EXPECT_THAT(
      did(),
      testing::EndsWith(
          "disconnect 1 | disconnect 4 | ranks: credit | ranks: end by SIGTERM | ranks: finish | exit"));
}

TEST_F(ANode, WhenSignalledWithNoRunExitsAtOnce) {
  begin();
  hello(1);
  did();
  is_signalled();
  EXPECT_EQ(did(), "up: 0 signalled, status 143 | disconnect 4 | disconnect 1 | exit");
}

TEST_F(ANode, SendsAllThatItHoldsBeforeTheNewsOfALoss) {
  run();
  joins(1);
  is_ready(1);
  closes(4);
  EXPECT_EQ(did(), "disconnect 4 | up: ready 1 | up: joined 1 | up: lost 4 5 6 (closed)");
}

}  // namespace
}  // namespace plaunch
