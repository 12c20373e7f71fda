#include "launcher/control/roster.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

class ARoster : public testing::Test {
 protected:
  void joins(HostId host, DaemonId parent = {}) {
    roster_.on_joined({{{.inventory = {{{{0}}, {{1}}}}, .members = {{host, {parent}, 1024}}}}});
  }
  /// With n1 below n0.
  void all_join() {
    roster_.want({kN0, kN1, kN2});
    joins(kN0);
    joins(kN1, kN0);
    joins(kN2);
  }
  /// The seconds between tries of a host that keeps failing.
  std::vector<double> retry_delays(Fault::Kind kind, size_t tries) {
    std::vector<double> delays;
    for (Instant now; delays.size() < tries;) {
      roster_.on_failed({kN0, {}, {kind}}, now);
      const Instant due = roster_.next_retry().value();
      EXPECT_THAT(roster_.take_retries(due - 1ms), IsEmpty());
      EXPECT_THAT(roster_.take_retries(due), ElementsAre(kN0));
      delays.push_back(to_seconds(due - std::exchange(now, due)));
    }
    return delays;
  }
  std::string states() const {
    const Strings names{"absent", "awaited", "up", "down"};
    Strings texts;
    for (const HostId host : {kN0, kN1, kN2})
      texts.push_back(names.at(static_cast<size_t>(roster_[host].state)));
    return joined(texts, " ");
  }

  TreeSpec tree_{.lifetime = Lifetime::pool, .hosts = Hosts(3)};
  Roster roster_{tree_};
};

TEST_F(ARoster, AddsOnlyHostsThatAreNotInTheTree) {
  EXPECT_THAT(roster_.want({kN0, kN1}), ElementsAre(kN0, kN1));
  joins(kN0);
  EXPECT_EQ(states(), "up awaited absent");
  roster_.on_failed({kN1}, kStart);
  EXPECT_EQ(roster_.count(Roster::State::down), 1);
  EXPECT_THAT(roster_.want({kN0, kN1, kN2}), ElementsAre(kN1, kN2));
  EXPECT_FALSE(roster_[kN1].failure);
}

TEST_F(ARoster, HoldsLikeHardwareOnce) {
  all_join();
  EXPECT_EQ(roster_[kN0].inventory, roster_[kN2].inventory);
  EXPECT_EQ(roster_.machine(kN2).capacity.slots, 2);
  EXPECT_EQ(roster_.machine(kN2).capacity.memory, 1024);
}

TEST_F(ARoster, BlamesALostHostButNotThoseBelowIt) {
  all_join();
  roster_.on_lost({kN0, {}, {.detail = "reset"}, {kN1}}, kStart);
  EXPECT_EQ(states(), "down absent up");
  EXPECT_EQ(roster_[kN0].failure.value().fault.detail, "reset");
  roster_.on_head_lost();
  EXPECT_EQ(states(), "down absent absent");
}

TEST_F(ARoster, DoesNotBlameAHostThatWasToldToLeave) {
  all_join();
  EXPECT_THAT(roster_.on_signalled({kN0}), ElementsAre(kN0, kN1));
  EXPECT_EQ(states(), "awaited awaited up");
  roster_.on_lost({.host = kN0, .below = {kN1}}, kStart);
  EXPECT_EQ(states(), "absent absent up");
  EXPECT_THAT(roster_.on_signalled({.is_head = true}), ElementsAre(kN2));
}

TEST_F(ARoster, DoesNotSendAHostAwayWithItsFormerParent) {
  all_join();
  roster_.on_lost({.host = kN1, .parent = kN0}, kStart);
  EXPECT_THAT(roster_.take_retries(kStart + 1s), ElementsAre(kN1));
  EXPECT_THAT(roster_.on_signalled({kN0}), ElementsAre(kN0));
  joins(kN1);
  EXPECT_EQ(states(), "awaited up up");
}

TEST_F(ARoster, TriesAHostLessAndLessOftenUntilItJoins) {
  EXPECT_THAT(retry_delays(Fault::Kind::unreachable, 6), ElementsAre(1, 2, 4, 8, 10, 10));
  EXPECT_EQ(states(), "down absent absent");
  joins(kN0);
  EXPECT_THAT(retry_delays(Fault::Kind::unreachable, 1), ElementsAre(1));
}

TEST_F(ARoster, TriesAHostThatRefusesTheLoginSeldom) {
  EXPECT_THAT(retry_delays(Fault::Kind::refused, 8), ElementsAre(15, 30, 60, 120, 240, 480, 900, 900));
}

TEST_F(ARoster, RetriesNeitherAnUnfitHostNorAnyOutsideAPool) {
  all_join();
  roster_.on_unfit({kN1});
  tree_.lifetime = Lifetime::kept;
  roster_.on_failed({kN2}, kStart);
  EXPECT_EQ(states(), "up down down");
  EXPECT_EQ(roster_.next_retry(), std::nullopt);
}

TEST(InheritedGpuMasks, DependOnHowTheDaemonWasStarted) {
  const auto mask = [](const char* value) { return Environment{{"CUDA_VISIBLE_DEVICES", value}}; };
  wire::JobDescription job{.forwarded = mask("forwarded"), .launcher = {mask("launcher")}};
  EXPECT_EQ(inherited_gpu_masks({}, LinkKind::libssh2, mask("daemon")), mask("daemon"));
  EXPECT_EQ(inherited_gpu_masks(job, LinkKind::libssh2, mask("daemon")), mask("forwarded"));
  EXPECT_EQ(inherited_gpu_masks(job, LinkKind::local, mask("daemon")), mask("launcher"));
  EXPECT_EQ(inherited_gpu_masks(job, LinkKind::dial, mask("daemon")), mask("daemon"));
  job.programs = {{.environment = mask("program")}};
  EXPECT_EQ(inherited_gpu_masks(job, LinkKind::dial, mask("daemon")), mask("program"));
}

}  // namespace
}  // namespace plaunch
