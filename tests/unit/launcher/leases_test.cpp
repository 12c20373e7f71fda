#include "launcher/control/leases.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

constexpr RunId kHolder{1};
constexpr RunId kOther{2};

class TheLeases : public testing::Test {
 protected:
  bool is_free(const Claim& claim, RunId run = kOther, const std::vector<const Claim*>& reserved = {}) const {
    return leases_.is_free(run, claim, {.slots = 4, .cores = 4, .memory = 100, .host = &host_}, reserved);
  }

  const Host host_{.resources = {{"licence", 2}}};
  Leases leases_;
};

TEST_F(TheLeases, KeepOthersOffSlotsGpusAndOwnedCores) {
  const Claim held{kN0, {0}, {0}, true, {"gpu0"}};
  leases_.take(kHolder, 0, held);
  EXPECT_FALSE(is_free({.slots = {0, 1}}));
  EXPECT_FALSE(is_free({.cores = {0}}));
  EXPECT_FALSE(is_free({.gpus = {"gpu0"}}));
  EXPECT_TRUE(is_free({kN0, {1}, {1}, true, {"gpu1"}}));
  EXPECT_TRUE(is_free({kN1, {0}, {0}, true, {"gpu0"}}));
  EXPECT_TRUE(is_free(held, kHolder));
}

TEST_F(TheLeases, ShareACoreThatNobodyOwns) {
  leases_.take(kHolder, 0, {.cores = {0}});
  EXPECT_TRUE(is_free({.cores = {0}}));
  EXPECT_FALSE(is_free({.cores = {0}, .owns_cores = true}));
}

TEST_F(TheLeases, CountAmountsOverAllRunsAndReservations) {
  leases_.take(kHolder, 0, {.memory = 60, .resources = {{"licence", 1}}});
  EXPECT_TRUE(is_free({.memory = 40, .resources = {{"licence", 1}}}));
  EXPECT_FALSE(is_free({.memory = 41}, kHolder));
  EXPECT_FALSE(is_free({.resources = {{"licence", 2}}}));
  EXPECT_FALSE(is_free({.resources = {{"unknown", 1}}}));
  const Claim reserved{.slots = {3}, .memory = 1};
  EXPECT_FALSE(is_free({.memory = 40}, kOther, {&reserved}));
  EXPECT_FALSE(is_free({.slots = {3}}, kOther, {&reserved}));
}

TEST_F(TheLeases, ChangeTheirVersionOnlyWhenSomethingIsFreed) {
  leases_.take(kHolder, 0, {.slots = {0}});
  leases_.release(kOther, 0);
  EXPECT_EQ(leases_.version(), 0);
  leases_.release(kHolder, 0);
  EXPECT_NE(leases_.version(), 0);
  EXPECT_TRUE(leases_.empty());
}

TEST_F(TheLeases, FreeALostHostsRoomWhileTheRunGoesOn) {
  leases_.take(kHolder, 0, {kN0, {0}});
  leases_.take(kHolder, 1, {kN1, {0}});
  leases_.release_at(kStart + 5s, kHolder, {kN1});
  EXPECT_EQ(leases_.on(kN1).size(), 1);
  leases_.on_time(kStart + 5s);
  EXPECT_EQ(leases_.on(kN0).size(), 1);
  EXPECT_THAT(leases_.on(kN1), IsEmpty());
}

TEST_F(TheLeases, HoldALostHostsRoomUntilItsRanksMustHaveEnded) {
  leases_.take(kHolder, 0, {kN0, {0}});
  leases_.take(kHolder, 1, {kN1, {0}});
  leases_.take(kOther, 0, {kN2, {0}});
  leases_.release_all(kHolder, {kN1}, kStart + 5s);
  leases_.on_time(kStart + 4999ms);
  EXPECT_THAT(leases_.on(kN0), IsEmpty());
  EXPECT_EQ(leases_.on(kN1).size(), 1);
  EXPECT_EQ(leases_.deadline(), kStart + 5s);
  leases_.on_time(kStart + 5s);
  EXPECT_THAT(leases_.on(kN1), IsEmpty());
  EXPECT_EQ(leases_.on(kN2).size(), 1);
  EXPECT_EQ(leases_.deadline(), std::nullopt);
}

}  // namespace
}  // namespace plaunch
