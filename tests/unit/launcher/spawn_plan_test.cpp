#include "launcher/placement/spawn_plan.hpp"

#include "common/values/error.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

/// The CPUs of `count` new ranks on a host of four cores, where one rank is bound to `parents`.
Strings cpus_of_spawned(uint32_t count, std::vector<uint32_t> parents, const Host& host = {},
                        bool oversubscribe = false) {
  const Inventory inventory{{{{0}}, {{1}}, {{2}}, {{3}}}};
  const Machine machine = make_machine(host, {&inventory}, {}, false);
  const Binding binding{std::move(parents)};
  const Demand demand{.count = count};
  const Plan plan = plan_spawn({{demand}, oversubscribe},
                               {{{{}, &machine, machine.capacity.slots}, {{&binding, &demand}}}}, "hosts")
                        .plan;
  Strings cpus;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
    cpus.push_back(ranges_text(plan.binding_of(rank).cpus));
  return cpus;
}

TEST(SpawnPlan, SharesTheParentsCoresOnlyWhereTooFewAreLeft) {
  EXPECT_THAT(cpus_of_spawned(3, {}), ElementsAre("1", "2", "3"));
  EXPECT_THAT(cpus_of_spawned(3, {2}), ElementsAre("0", "1", "3"));
}

TEST(SpawnPlan, OversubscribingLiftsTheSlotsButNotMaxSlots) {
  EXPECT_THROW(cpus_of_spawned(4, {}), Error);
  EXPECT_EQ(cpus_of_spawned(5, {}, {.max_slots = 6}, true).size(), 5U);
  EXPECT_THROW(cpus_of_spawned(6, {}, {.max_slots = 6}, true), Error);
}

}  // namespace
}  // namespace plaunch
