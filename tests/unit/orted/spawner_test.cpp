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
  explicit Recorder(DaemonId self, bool in_batch = false) : spawner(*this, options, self) {
    spawner.add({{.host = kFirst, .tries_batch_command = in_batch}, {.host = HostId{1}}}, Instant());
  }

  void connect(const Route& route, const Attempt& attempt) override {
    if (attempt.transport == Transport::batch_command)
      return log.push_back(formatted("batch {}", route.host));
    log.push_back(
        formatted("{} {}", attempt.transport == Transport::libssh2 ? "connect" : "ssh", route.host));
  }
  void disconnect(HostId host) override { log.push_back(formatted("disconnect {}", host)); }
  void adopt(HostId host, const wire::Lineage& /*lineage*/, std::vector<Route> share,
             bool by_batch_command) override {
    log.push_back(formatted("adopt {} with {}{}", host, share.size(), by_batch_command ? " in the job" : ""));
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

TEST(ABatchCommand, ThatServesPutsTheDaemonInTheJob) {
  Recorder head(kHead, true);
  head.spawner.on_hello(kFirst, {LinkKind::command}, Instant(1s));
  EXPECT_THAT(head.log, ElementsAre("batch 0", "adopt 0 with 1 in the job"));
}

TEST(ABatchCommand, IsTriedAgainForAMomentAndThenGivesWayToSsh) {
  Recorder head(kHead, true);
  head.spawner.on_failure(kFirst, {Kind::unreachable, "no free slot"}, Instant(1s));
  head.spawner.on_time(Instant(2s));
  head.spawner.on_failure(kFirst, {Kind::unreachable, "no free slot"}, Instant(3s));
  head.spawner.on_time(Instant(3s));
  head.spawner.on_hello(kFirst, {}, Instant(3s));
  EXPECT_THAT(head.log, ElementsAre("batch 0", "batch 0", "connect 0", "adopt 0 with 1"));
}

TEST(ABatchCommand, IsNamedWhenSshFailsToo) {
  Recorder head(kHead, true);
  head.spawner.on_failure(kFirst, {Kind::fatal, "no stdin"}, Instant(1s));
  head.spawner.on_time(Instant(1s));
  head.spawner.on_failure(kFirst, {Kind::fatal, "no sshd"}, Instant(2s));
  EXPECT_THAT(
      head.log,
      testing::Contains(
          "failed 0: no sshd; SSH was tried since the batch system's command did not serve: no stdin"));
}

TEST(ABatchCommand, ThatIsOverdueBetweenTwoTriesIsNamedByItsOwnWords) {
  Recorder head(kHead, true);
  head.spawner.on_failure(kFirst, {Kind::unreachable, "no free slot"}, Instant(2990ms));
  head.spawner.on_time(Instant(3200ms));
  head.spawner.on_failure(kFirst, {Kind::fatal, "no sshd"}, Instant(4s));
  EXPECT_THAT(head.log, testing::Contains(testing::EndsWith("did not serve: no free slot")));
}

TEST(ABatchCommand, ThatStaysMuteGivesWayAtHalfTheTimeOut) {
  Recorder head(kHead, true);
  head.spawner.on_time(Instant(15s));
  EXPECT_THAT(head.log, ElementsAre("batch 0", "disconnect 0", "connect 0"));
}

TEST(ABatchCommand, ThatIsStillUploadingIsLeftToIt) {
  Recorder head(kHead, true);
  head.spawner.on_step(kFirst, Step::upload);
  head.spawner.on_time(Instant(15s));
  EXPECT_THAT(head.log, ElementsAre("batch 0"));
}

TEST(ABatchCommand, ThatFailsOrStaysMuteOnAnInnerHostIsLeftToTheHead) {
  Recorder failed(HostId{9}, true);
  failed.spawner.on_failure(kFirst, {Kind::fatal, "not from here"}, Instant(1s));
  EXPECT_THAT(failed.log, ElementsAre("batch 0", "hand back 1", "connect 1"));
  Recorder mute(HostId{9}, true);
  mute.spawner.on_time(Instant(15s));
  EXPECT_THAT(mute.log, ElementsAre("batch 0", "disconnect 0", "hand back 1", "connect 1"));
}

}  // namespace
}  // namespace plaunch
