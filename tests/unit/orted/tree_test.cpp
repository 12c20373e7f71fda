#include "orted/tree/tree.hpp"

#include "launcher/client/wording.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr uint32_t kSelf = 0;

/// A daemon's tree of radix 2, that writes down what it does. Only this class knows the messages.
class ATree : public testing::Test, Tree::Actions {
 protected:
  /// As host 0, with the children 1, which has 2 below it, and 3, which has 4. Forgets what that took.
  void begin_inner() {
    begin({.self = host_at(kSelf), .options = {.radix = 2}, .share = routes_to({1, 2, 3, 4})});
    hello(1);
    hello(3);
    did();
  }
  void begin_head(const std::vector<wire::SlurmStep>& steps = {}) {
    begin({.is_head = true, .options = {.radix = 2}, .slurm_steps = steps});
  }
  void begin_head_with(const std::map<uint32_t, SshProfile>& profiles) {
    begin({.is_head = true, .options = {.radix = 2, .profiles = profiles}});
  }
  void add(std::initializer_list<uint32_t> hosts) { down(wire::AddHosts{routes_to(hosts)}); }
  void leave() { down(wire::Leave{}); }
  void hello(uint32_t child) {
    tree_->spawner().on_hello(host_at(child), {}, now_);
    advance();
  }
  void refuses(uint32_t child) {
    tree_->spawner().on_failure(host_at(child), {AttemptFailure::Kind::fatal, "refused"}, now_);
    advance();
  }
  void batch_starts(uint32_t started, uint32_t failed) {
    tree_->on_batch_started(routes_to({started}), {{host_at(failed), {}, {.detail = "no node"}}}, now_);
    advance();
  }
  void joins(uint32_t host, size_t cores = 1, const Environment& gpu_masks = {}) {
    up(host, wire::Joined{{{{.cores = std::vector<Core>(cores)}, gpu_masks, {{host_at(host)}}}}});
  }
  void fails(uint32_t host) { up(host, wire::HostFailed{host_at(host), {}, {.detail = "refused"}}); }
  void is_unfit(uint32_t host) { up(host, wire::HostUnfit{host_at(host)}); }
  void says_goodbye(uint32_t child) { up(child, wire::Goodbye{}); }
  void closes(uint32_t child) {
    tree_->on_child_closed(host_at(child), {.kind = Fault::Kind::link_closed, .detail = "closed"}, now_);
    advance();
  }
  void parent_closes() {
    tree_->abandon();
    advance();
  }
  void set_has_jobs(bool has_jobs) {
    has_jobs_ = has_jobs;
    advance();
  }
  void pass(Millis span) {
    const Instant end = now_ + span;
    while (has_passed(tree_->deadline(), end)) {
      now_ = std::max(now_, *tree_->deadline());
      tree_->on_time(now_);
      advance();
    }
    now_ = end;
  }
  /// What it has done since the last call. Hosts with like hardware are in one pair of brackets.
  std::string did() { return joined(std::exchange(log_, {}), " | "); }
  std::optional<uint32_t> way_to(uint32_t host) const { return tree_->child_toward(host_at(host)); }
  Deadline deadline() const { return tree_->deadline(); }

 private:
  void begin(wire::Setup setup) {
    tree_.emplace(static_cast<Tree::Actions&>(*this), std::move(setup));
    tree_->begin(now_);
    advance();
  }
  void advance() { tree_->advance(has_jobs_, now_); }
  void down(wire::TreeDown message) {
    tree_->from_parent(std::move(message), now_);
    advance();
  }
  void up(uint32_t host, wire::TreeUp message) {
    host == kSelf ? tree_->from_self(std::move(message), now_)
                  : tree_->from_child(host_at(way_to(host).value()), std::move(message), now_);
    advance();
  }

  static std::vector<Route> routes_to(std::initializer_list<uint32_t> hosts) {
    std::vector<Route> routes;
    for (const uint32_t host : hosts) routes.push_back({.host = host_at(host), .profile = host});
    return routes;
  }
  static std::string hosts_of(const auto& items) {
    std::vector<uint32_t> hosts;
    hosts.reserve(items.size());
    for (const auto& item : items) hosts.push_back(item.host);
    return formatted("[{}]", ranges_text(hosts));
  }
  static std::string text_of(const wire::Setup& setup) {
    std::string text = "setup " + hosts_of(setup.share);
    for (const auto& [number, profile] : setup.options.profiles)
      text += formatted(" {}={}", number, profile.agent_socket);
    return text;
  }
  static std::string text_of(const wire::Leave&) { return "leave"; }
  static std::string text_of(const wire::Goodbye&) { return "goodbye"; }
  static std::string text_of(const wire::Joined& all) {
    std::string text = "joined";
    for (const wire::Joined::Group& group : all.groups) text += " " + hosts_of(group.members);
    return text;
  }
  static std::string text_of(const wire::HostUnfit& unfit) { return formatted("unfit {}", unfit.host); }
  static std::string text_of(const wire::HostFailed& failed) {
    return formatted("failed {} ({})", failed.host, fault_text(failed.fault));
  }
  static std::string text_of(const wire::HostLost& lost) {
    return formatted("lost {} [{}]", lost.host, ranges_text({lost.below.begin(), lost.below.end()}));
  }
  static std::string text_of(const auto&) { return "another message"; }

  void note(const std::string& to, const auto& message) {
    log_.push_back(to + ": " + std::visit([](const auto& each) { return text_of(each); }, message));
  }
  void to_parent(wire::TreeUp message) override { note("up", message); }
  void to_children(std::span<const HostId> children, wire::TreeDown message) override {
    for (const HostId child : children) note(formatted("{}", child), message);
  }
  void connect(const Route& route, const Attempt& /*attempt*/) override {
    log_.push_back(formatted("connect {}", route.host));
  }
  void disconnect(HostId child) override { log_.push_back(formatted("disconnect {}", child)); }
  void start_in_batch(std::vector<Route> routes) override { log_.push_back("batch " + hosts_of(routes)); }
  void exit() override { log_.emplace_back("exit"); }
  void on_child_added(HostId /*child*/) override {}
  void on_child_removed(HostId /*child*/) override {}
  void on_hosts_gone(const std::vector<HostId>& /*hosts*/) override {}
  void on_abandoned() override { log_.emplace_back("abandoned"); }

  Instant now_;
  bool has_jobs_ = false;
  Strings log_;
  std::optional<Tree> tree_;
};

TEST_F(ATree, SendsOneJoinedWithLikeHardwareListedOnce) {
  begin_inner();
  joins(kSelf);
  joins(1, 2);
  joins(2);
  joins(3, 1, {{"CUDA_VISIBLE_DEVICES", "1"}});
  EXPECT_EQ(did(), "");
  joins(4, 2);
  EXPECT_EQ(did(), "up: joined [0,2] [1,4] [3]");
}

TEST_F(ATree, SendsJoinedEarlyWhenAHostIsSlow) {
  begin_inner();
  joins(kSelf);
  pass(249ms);
  for (const uint32_t host : {1U, 2U, 3U}) joins(host);
  EXPECT_EQ(did(), "");
  pass(1ms);
  EXPECT_EQ(did(), "up: joined [0-3]");
  joins(4);
  EXPECT_EQ(did(), "up: joined [4]");
}

TEST_F(ATree, WaitsForNoHostThatFailedOrIsUnfit) {
  begin_inner();
  for (const uint32_t host : {kSelf, 1U, 3U}) joins(host);
  fails(2);
  is_unfit(4);
  EXPECT_EQ(did(), "up: failed 2 (refused) | up: unfit 4 | up: joined [0-1,3]");
  EXPECT_EQ(way_to(2), std::nullopt);
  EXPECT_EQ(way_to(4), 3);
}

TEST_F(ATree, TellsThatAHostJoinedBeforeThatItWasLost) {
  begin_inner();
  joins(2);
  closes(1);
  EXPECT_EQ(did(), "disconnect 1 | up: joined [2] | up: lost 1 [2]");
}

TEST_F(ATree, AsTheHeadTakesMoreHostsAndHoldsNoneBack) {
  begin_head();
  add({1});
  hello(1);
  joins(1);
  EXPECT_EQ(did(), "connect 1 | 1: setup [] | up: joined [1]");
  add({2, 3, 4, 5});
  hello(2);
  refuses(4);
  joins(3);
  EXPECT_EQ(did(),
            "connect 2 | connect 4 | 2: setup [3] | connect 5 | up: failed 4 (refused) | up: joined [3]");
  EXPECT_EQ(way_to(1), 1);
  EXPECT_EQ(way_to(3), 2);
}

TEST_F(ATree, TakesBackHostsThatWereLost) {
  begin_head();
  add({1, 2, 3, 4});
  hello(1);
  hello(3);
  did();
  closes(1);
  EXPECT_EQ(way_to(2), std::nullopt);
  add({1, 2});
  hello(1);
  hello(2);
  joins(2);
  EXPECT_EQ(
      did(),
      "disconnect 1 | up: lost 1 [2] | connect 1 | connect 2 | 1: setup [] | 2: setup [] | up: joined [2]");
  closes(1);
  EXPECT_EQ(did(), "disconnect 1 | up: lost 1 []");
  EXPECT_EQ(way_to(2), 2);
}

TEST_F(ATree, InAnAllocationHasAddedHostsStartedInABatch) {
  begin_head({{.nodes = {"n1", "n2"}}});
  add({1, 2});
  EXPECT_EQ(did(), "batch [1-2]");
  batch_starts(1, 2);
  EXPECT_EQ(did(), "up: failed 2 (no node) | connect 1");
}

TEST_F(ATree, SaysGoodbyeAfterItsJobsAndExitsAfterItsChildren) {
  begin_inner();
  set_has_jobs(true);
  leave();
  EXPECT_EQ(did(), "1: leave | 3: leave");
  set_has_jobs(false);
  EXPECT_EQ(did(), "up: goodbye");
  for (const uint32_t child : {1U, 3U}) says_goodbye(child);
  closes(1);
  EXPECT_EQ(did(), "disconnect 1");
  closes(3);
  EXPECT_EQ(did(), "disconnect 3 | exit");
  EXPECT_EQ(deadline(), std::nullopt);
}

TEST_F(ATree, TakesAHangUpForALossOnlyWithoutAGoodbye) {
  begin_inner();
  set_has_jobs(true);
  leave();
  did();
  says_goodbye(1);
  closes(1);
  closes(3);
  EXPECT_EQ(did(), "disconnect 1 | disconnect 3 | up: lost 3 [4]");
}

TEST_F(ATree, WaitsTwoSecondsForItsChildrenToHangUp) {
  begin_inner();
  leave();
  pass(1999ms);
  EXPECT_EQ(did(), "1: leave | 3: leave | up: goodbye");
  pass(1ms);
  EXPECT_EQ(did(), "disconnect 1 | disconnect 3 | exit");
}

TEST_F(ATree, StartsNoMoreHostsOnceItIsLeaving) {
  begin_head();
  set_has_jobs(true);
  add({1});
  leave();
  add({2});
  batch_starts(3, 4);
  EXPECT_EQ(did(), "connect 1 | disconnect 1");
}

TEST_F(ATree, SaysNothingMoreOnceItsParentIsLost) {
  begin_inner();
  set_has_jobs(true);
  joins(1);
  parent_closes();
  pass(1min);
  EXPECT_EQ(did(), "disconnect 1 | disconnect 3 | abandoned");
  set_has_jobs(false);
  EXPECT_EQ(did(), "exit");
}

TEST_F(ATree, GivesAChildOnlyTheProfilesOfItsShare) {
  begin_head_with({{1, {.agent_socket = "a"}}, {2, {.agent_socket = "b"}}, {4, {.agent_socket = "d"}}});
  add({1, 2, 3, 4});
  did();
  hello(1);
  EXPECT_EQ(did(), "1: setup [2] 2=b");
  hello(3);
  EXPECT_EQ(did(), "3: setup [4] 4=d");
}

}  // namespace
}  // namespace plaunch
