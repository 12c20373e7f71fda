// Random small cases, checked against arithmetic and a search that share no code with the planner.

#include <random>
#include <set>

#include "launcher/placement/fit.hpp"
#include "launcher/placement/plan.hpp"
#include "launcher/placement/refusal.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Loads = std::vector<std::vector<uint32_t>>;  // by host, then program

struct Case {
  explicit Case(uint32_t seed) {
    std::mt19937 random(seed);
    const auto up_to = [&](uint32_t most) { return static_cast<uint32_t>(random() % (most + 1)); };
    for (uint32_t left = 1 + up_to(2); left > 0; --left) {
      hosts.push_back({.slots = up_to(6),
                       .cores = 1 + up_to(7),
                       .memory = up_to(16),
                       .gpus = up_to(4),
                       .resources = {{"x/y", up_to(3)}}});
    }
    for (uint32_t left = 1 + up_to(2); left > 0; --left) {
      Demand& demand = request.programs.emplace_back(
          Demand{.count = 1 + up_to(2), .gpus = up_to(3) / 2, .ranks_per_gpu = 1 + up_to(1)});
      if (const uint32_t cores = up_to(3)) demand.cpus = {cores, cores + up_to(2)};
      if (const uint32_t memory = up_to(4)) demand.memory = {memory, memory};
      demand.resources["x/y"] = up_to(4) / 4;
    }
    request.reserve_per_core = up_to(5) / 4 * (1 + up_to(2));
    request.round_robin = up_to(1) == 1;
  }

  bool holds(const Host& host, const std::vector<uint32_t>& load) const {
    uint64_t ranks = 0, cores = 0, occupied = 0, memory = 0, gpus = 0, things = 0;
    for (size_t program = 0; program < load.size(); ++program) {
      const Demand& demand = request.programs[program];
      const uint64_t count = load[program];
      ranks += count;
      cores += count * (demand.cpus ? demand.cpus->guaranteed : 0);
      occupied += count * (demand.cpus ? demand.cpus->guaranteed : 1);
      memory += count * (demand.memory ? demand.memory->guaranteed : 0);
      gpus += (count + demand.ranks_per_gpu - 1) / demand.ranks_per_gpu * *demand.gpus;
      things += count * demand.resources.at("x/y");
    }
    if (ranks > 0 && occupied < *host.cores) memory += (*host.cores - occupied) * request.reserve_per_core;
    return ranks <= *host.slots && cores <= *host.cores && memory <= *host.memory && gpus <= *host.gpus &&
           things <= host.resources.at("x/y");
  }

  bool holds(const Loads& loads) const {
    for (size_t host = 0; host < hosts.size(); ++host) {
      if (!holds(hosts[host], loads[host])) return false;
    }
    return true;
  }

  bool exists(Loads& loads, size_t program, uint32_t placed, size_t first_host) const {
    if (program == request.programs.size()) return holds(loads);
    if (placed == *request.programs[program].count) return exists(loads, program + 1, 0, 0);
    for (size_t host = first_host; host < hosts.size(); ++host) {
      ++loads[host][program];
      const bool found = exists(loads, program, placed + 1, host);
      --loads[host][program];
      if (found) return true;
    }
    return false;
  }

  Hosts hosts;
  PlacementRequest request;
};

void expect_exclusive(const Case& given, const Plan& plan, const NodePlan& node) {
  std::map<uint32_t, int> cpu_users;
  std::map<std::string, std::vector<uint32_t>> gpu_users;
  for (const Rank rank : node.ranks) {
    for (const uint32_t cpu : plan.binding_of(rank).cpus) ++cpu_users[cpu];
    for (const Gpu& gpu : plan.binding_of(rank).gpus) gpu_users[gpu.id].push_back(plan.ranks[rank].program);
  }
  for (const Rank rank : node.ranks) {
    const Demand& demand = given.request.programs[plan.ranks[rank].program];
    const Binding& binding = plan.binding_of(rank);
    EXPECT_EQ(binding.gpus.size(), *demand.gpus);
    for (const Gpu& gpu : binding.gpus) EXPECT_LE(gpu_users[gpu.id].size(), demand.ranks_per_gpu);
    if (!demand.cpus) continue;
    EXPECT_GE(std::ranges::count_if(binding.cpus, [&](uint32_t cpu) { return cpu_users[cpu] == 1; }),
              demand.cpus->guaranteed);
    EXPECT_LE(binding.cpus.size(), demand.cpus->ceiling);
  }
}

TEST(FitProperties, NothingIsOverCommittedAndARefusalAgreesWithExhaustiveSearch) {
  Inventory inventory;
  for (uint32_t cpu = 0; cpu < 8; ++cpu) inventory.cores.push_back({{cpu}, cpu / 3});
  inventory.gpus = {{.id = "0", .near_cores = {0, 1, 2}}, {.id = "1", .near_cores = {3, 4, 5}}};
  int planned = 0;
  for (uint32_t seed = 0; seed < 20000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(formatted("seed {}", seed));
    const Case given(seed);
    Loads loads(given.hosts.size(), std::vector<uint32_t>(given.request.programs.size()));
    Plan plan;
    const std::string error = error_of([&] {
      plan = make_plan(given.request, given.hosts, {given.hosts.size(), {&inventory}}, "hosts");
    });
    ASSERT_EQ(!plan.ranks.empty(), given.exists(loads, 0, 0, 0)) << error;
    if (plan.ranks.empty()) continue;
    ++planned;
    for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
      ++loads[plan.host_of(rank)][plan.ranks[rank].program];
    EXPECT_TRUE(given.holds(loads));
    EXPECT_TRUE(std::ranges::is_sorted(plan.ranks, {}, &RankPlan::program));
    for (const NodePlan& node : plan.nodes) expect_exclusive(given, plan, node);
  }
  EXPECT_GT(planned, 2000);
}

TEST(FitProperties, ASearchThatIsCutShortDoesNotClaimThatNothingFits) {
  const Host host;
  const FitProblem problem({{.count = 40, .cpus = {{3, 3}}}, {.count = 20, .cpus = {{2, 2}}}},
                           {40, {9, 9, 4, 0, 0, &host}}, 0);
  EXPECT_THAT(explain_refusal(problem, find_fit(problem, 1).verdict, "hosts"), HasSubstr("found no way"));
  EXPECT_THAT(explain_refusal(problem, find_fit(problem).verdict, "hosts"), HasSubstr("cannot fit"));
}

}  // namespace
}  // namespace plaunch
