#include "orted/ranks/termination.hpp"

#include <csignal>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Found = Termination::Found;

class ATermination : public testing::Test, Termination::Actions {
 protected:
  std::string did() { return joined(std::exchange(log_, {}), " "); }

  Termination ending_{*this, 10s};

 private:
  void signal_all(int signal) override { log_.push_back(signal_name(signal)); }
  void end_those_that_ignore(int signal) override { log_.push_back("deaf-to-" + signal_name(signal)); }

  Strings log_;
};

TEST_F(ATermination, SignalsOnceAndKillsAfterTheGraceTime) {
  ending_.terminate(SIGINT, Instant());
  ending_.terminate(SIGTERM, Instant(5s));
  ending_.on_time(Instant(9s));
  EXPECT_EQ(did(), "SIGINT SIGCONT");
  ending_.on_time(Instant(10s));
  EXPECT_EQ(did(), "SIGKILL");
  EXPECT_EQ(ending_.deadline(), std::nullopt);
}

TEST_F(ATermination, SigkillCutsTheGraceTimeShort) {
  ending_.terminate(SIGINT, Instant());
  ending_.terminate(SIGKILL, Instant(1s));
  EXPECT_EQ(did(), "SIGINT SIGCONT SIGKILL");
}

TEST_F(ATermination, ASweepThatFindsNothingSignalsNothing) {
  ending_.begin_sweep(false, Instant());
  EXPECT_EQ(ending_.on_found(Found::nothing, Instant()), std::nullopt);
  EXPECT_EQ(did(), "");
}

TEST_F(ATermination, LeftoversThatHaveHadTheirTimeGetASecond) {
  ending_.begin_sweep(false, Instant());
  EXPECT_NE(ending_.on_found(Found::leftovers, Instant(199ms)), std::nullopt);
  EXPECT_EQ(did(), "");
  ending_.end_leftovers(Instant(200ms));
  EXPECT_EQ(did(), "SIGTERM SIGCONT");
  EXPECT_EQ(ending_.deadline(), Instant(1200ms));
}

TEST_F(ATermination, ThoseThatIgnoreTheSignalAreEndedOnceTheRanksAreGone) {
  ending_.terminate(SIGINT, Instant());
  ending_.begin_sweep(true, Instant());
  ending_.on_found(Found::ranks, Instant(1s));
  EXPECT_EQ(did(), "SIGINT SIGCONT");
  ending_.on_found(Found::leftovers, Instant(2s));
  ending_.on_found(Found::leftovers, Instant(3s));
  EXPECT_EQ(did(), "deaf-to-SIGINT");
}

TEST_F(ATermination, GivesUpOnWhatWillNotDie) {
  ending_.terminate(SIGKILL, Instant());
  ending_.begin_sweep(true, Instant());
  EXPECT_NE(ending_.on_found(Found::ranks, Instant(2s)), std::nullopt);
  EXPECT_EQ(ending_.on_found(Found::ranks, Instant(3s)), std::nullopt);
  EXPECT_EQ(did(), "SIGKILL SIGKILL");
}

}  // namespace
}  // namespace plaunch
