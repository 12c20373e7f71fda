#include "orted/tree/spawner.hpp"

#include "launcher/client/wording.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr DaemonId kHead;
constexpr HostId kFirst{0};

/// A spawner with the chain 0, 1 below it, that writes down what it does.
class Recorder final : public Spawner::Actions {
 public:
  explicit Recorder(DaemonId self) : spawner(*this, options, self) {
    spawner.add({{.host = kFirst}, {.host = HostId{1}}}, Instant());
  }

  void connect(const Route& route, const Attempt& attempt) override {
    log.push_back(
        formatted("{} {}", attempt.transport == Transport::libssh2 ? "connect" : "ssh", route.host));
  }
  void disconnect(HostId host) override { log.push_back(formatted("disconnect {}", host)); }
  void adopt(HostId host, const wire::Lineage& /*lineage*/, std::vector<Route> share) override {
    log.push_back(formatted("adopt {} with {}", host, share.size()));
  }
  void report(wire::TreeUp message) override {
    if (const auto* failed = std::get_if<wire::HostFailed>(&message))
      log.push_back(formatted("failed {}: {}", failed->host, fault_text(failed->fault)));
    if (const auto* back = std::get_if<wire::HandBack>(&message))
      log.push_back(formatted("hand back {}", back->routes.size()));
  }

  SpawnOptions options{.radix = 1, .max_concurrent = 1};
  Strings log;
  Spawner spawner;
};

class AtEachStep : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { head_.spawner.on_step(kFirst, step_); }
  const Step step_ = static_cast<Step>(GetParam());
  Recorder head_{kHead};
};

TEST_P(AtEachStep, AnErrorFreesTheSlotForTheShare) {
  head_.spawner.on_failure(kFirst, {Kind::fatal, "broken"}, Instant(1s));
  EXPECT_THAT(head_.log, testing::IsSupersetOf({"failed 0: broken", "connect 1"}));
}

TEST_P(AtEachStep, ATimeOutNamesTheStep) {
  head_.spawner.on_time(Instant(29s));
  EXPECT_THAT(head_.log, ElementsAre("connect 0"));
  head_.spawner.on_time(Instant(30s));
  EXPECT_THAT(head_.log,
              ElementsAre("connect 0", "disconnect 0",
                          formatted("failed 0: timed out after 30 s while {}", name_of(step_)), "connect 1"));
}

TEST_P(AtEachStep, StoppingLeavesNothingPending) {
  head_.spawner.stop();
  EXPECT_THAT(head_.log, ElementsAre("connect 0", "disconnect 0"));
  EXPECT_EQ(head_.spawner.deadline(), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Spawner, AtEachStep, testing::Range(0, 8));

TEST(Spawner, AnInnerDaemonThatCannotLogInHandsEverythingBack) {
  Recorder inner(HostId{7});
  inner.spawner.on_failure(kFirst, {Kind::login, "refused"}, Instant());
  inner.spawner.on_time(Instant());
  inner.spawner.on_failure(kFirst, {Kind::login, "refused"}, Instant());
  EXPECT_THAT(inner.log, ElementsAre("connect 0", "ssh 0", "hand back 2"));
}

TEST(Spawner, ATimeOutNamesWhatHeldTheLastStepUp) {
  Recorder head(kHead);
  head.spawner.on_holdup(kFirst, {.path = "/key"});
  head.spawner.on_time(Instant(30s));
  head.spawner.on_holdup(HostId{1}, {.path = "/key"});
  head.spawner.on_step(HostId{1}, Step::connect);
  head.spawner.on_time(Instant(60s));
  EXPECT_THAT(head.log, testing::IsSupersetOf({"failed 0: got no answer from /key within 30 s",
                                               "failed 1: timed out after 30 s while connecting"}));
}

TEST(Spawner, WithNoSshLibssh2IsTriedAfterAll) {
  Recorder head(kHead);
  for (const AttemptFailure& failure : {AttemptFailure{Kind::unsupported, "RSA", "", true},
                                        {Kind::unsupported, "no ssh"},
                                        {Kind::login, "refused"}}) {
    head.spawner.on_failure(kFirst, failure, Instant());
    head.spawner.on_time(Instant());
  }
  EXPECT_THAT(head.log, ElementsAre("connect 0", "ssh 0", "connect 0", "failed 0: refused", "connect 1"));
}

TEST(Spawner, AnInnerDaemonThatIsShutOutSoonHandsBack) {
  Recorder inner(HostId{7});
  inner.spawner.on_failure(kFirst, {Kind::dropped, "hung up"}, Instant(1s));
  EXPECT_THAT(inner.log, ElementsAre("connect 0", "hand back 1", "connect 1"));
}

TEST(Spawner, ARefusedHostIsRetriedAndKeepsItsShare) {
  Recorder head(kHead);
  head.spawner.on_failure(kFirst, {Kind::unreachable, "refused"}, Instant());
  head.spawner.on_time(*head.spawner.deadline());
  head.spawner.on_hello(kFirst, {}, Instant(1s));
  EXPECT_THAT(head.log, ElementsAre("connect 0", "connect 0", "adopt 0 with 1"));
}

}  // namespace
}  // namespace plaunch
