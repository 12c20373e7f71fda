#include "launcher/placement/pool_plan.hpp"

#include <random>

#include "common/hardware/topology.hpp"
#include "launcher/cli/options.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

/// Hosts with two packages of four cores, where core i has the CPUs i and i + 8. GPUs 0 and 1 are near the
/// cores 4-7, and GPUs 2 and 3 near 0-3.
class Pool {
 public:
  struct Held {
    PlacementRequest request;
    PoolPlan found;
  };

  explicit Pool(std::string_view hostfile) : hosts_(parse_hostfile(hostfile, "hosts").hosts) {
    static const Inventory inventory =
        read_topology_file(PLAUNCH_SOURCE_DIR "/tests/unit/launcher/two-package-4gpu.xml");
    for (Host& host : hosts_) {
      host.label = host.name;
      machines_.push_back(make_machine(host, {&inventory}, {}, false));
    }
  }

  static PlacementRequest request_for(const std::string& line) {
    const Options options = parse_options(words_of(line + " x"), {});
    PlacementRequest request = options.placement;
    for (const ProgramOptions& program : options.programs) request.programs.push_back(program.demand);
    return request;
  }

  /// Holds the job's claims. Tells each rank's host, cores and GPUs, as "a:4-5+0"; unbound is "a:".
  std::string place(const PlacementRequest& request) {
    try {
      jobs.push_back({request, plan_in_pool(request, pool_hosts(), held(), "the pool")});
    } catch (const Error&) {
      return "no room";
    }
    const Plan& plan = jobs.back().found.plan;
    Strings ranks;
    for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
      std::set<uint32_t> cores;
      for (const uint32_t cpu : plan.binding_of(rank).cpus) cores.insert(cpu % 8);
      ranks.push_back(hosts_[plan.host_of(rank)].name + ":" + ranges_text({cores.begin(), cores.end()}));
      for (const Gpu& gpu : plan.binding_of(rank).gpus) ranks.back() += "+" + gpu.id;
    }
    return joined(ranks, " ");
  }
  std::string place(const std::string& line) { return place(request_for(line)); }

  std::string shortages(const std::string& line) const {
    const PlacementRequest request = request_for(line);
    Strings texts;
    for (const Shortage& each : shortages_in_pool(request, *request.programs[0].count, pool_hosts(), held()))
      texts.push_back(formatted("{} with {} free", each.dimension.text(each.needed), each.free));
    return joined(texts, " | ");
  }
  std::optional<PlacedSeat> move(const PlacedSeat& seat, const PlacementRequest& queue) const {
    return move_seat(seat, queue, pool_hosts()[0], held()(kN0));
  }
  const PoolPlan& last() const { return jobs.back().found; }
  const Capacity& whole(HostId host) const { return machines_[host].capacity; }

  std::vector<Held> jobs;

 private:
  std::vector<PoolHost> pool_hosts() const {
    std::vector<PoolHost> hosts;
    hosts.reserve(machines_.size());
    for (const Machine& machine : machines_)
      hosts.push_back({host_at(hosts.size()), &machine, machine.capacity.slots, machine.usable.gpus});
    return hosts;
  }
  HeldClaims held() const {
    return [this](HostId host) {
      std::vector<const Claim*> claims;
      for (const Held& job : jobs) {
        for (const Claim& claim : job.found.claims) {
          if (claim.host == host) claims.push_back(&claim);
        }
      }
      return claims;
    };
  }

  Hosts hosts_;
  std::vector<Machine> machines_;
};

TEST(PoolPlan, BindsARankOnlyWithinItsSlotsShare) {
  Pool pool("a slots=4");
  EXPECT_EQ(pool.place("-np 1"), "a:0-1");
  EXPECT_EQ(pool.place("-np 1 --bind-to package"), "a:2-3");
  EXPECT_EQ(pool.place("-np 1 --bind-to none"), "a:4-5");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 1:8"), "a:6-7");
}

TEST(PoolPlan, GivesNoSlotOrCoreTwice) {
  Pool pool("a\nb slots=2");
  EXPECT_EQ(pool.place("-np 3"), "a:0 a:1 a:2");
  EXPECT_EQ(pool.place("-np 6"), "a:3 a:4 a:5 a:6 a:7 b:0-3");
  EXPECT_EQ(pool.place("-np 2"), "no room");
  EXPECT_EQ(pool.shortages("-np 2"), "2 slots with 1 free");
  pool.jobs.erase(pool.jobs.begin());
  EXPECT_EQ(pool.place("-np 4"), "a:0 a:1 a:2 b:4-7");
}

TEST(PoolPlan, HasNoUseForASlotWhoseCoreIsOwned) {
  Pool pool("a");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 7"), "a:0-6");
  EXPECT_EQ(pool.place("-np 2"), "no room");
  EXPECT_EQ(pool.place("-np 1"), "a:7");
}

TEST(PoolPlan, GivesEachGpuOnceWithCoresNearIt) {
  Pool pool("a slots=4");
  EXPECT_EQ(pool.place("-np 1 --gpus-per-rank 1"), "a:4-5+0");
  EXPECT_EQ(pool.place("-np 1 --gpus-per-rank 1"), "a:6-7+1");
  EXPECT_EQ(pool.place("-np 1 --gpus-per-rank 3"), "no room");
  EXPECT_EQ(pool.shortages("-np 1 --gpus-per-rank 3"), "3 GPUs with 2 free");
  EXPECT_EQ(pool.place("-np 2 --gpus-per-rank 1"), "a:0-1+2 a:2-3+3");
}

TEST(PoolPlan, SharesCoresWhereSlotsOutnumberThemButNotThoseThatAreOwned) {
  Pool pool("a slots=16");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 6"), "a:0-5");
  EXPECT_EQ(pool.place("-np 1"), "a:6");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 2"), "no room");
  EXPECT_EQ(pool.place("-np 1"), "a:7");
  EXPECT_EQ(pool.place("-np 1"), "a:6");
  EXPECT_EQ(pool.place("-np 3"), "a:6-7 a:6-7 a:6-7");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 1"), "no room");
}

TEST(PoolPlan, CountsMemoryAndNamedResourcesAcrossJobs) {
  Pool pool("a mem=10G x/y=3\nb mem=10G");
  EXPECT_EQ(pool.place("-np 2 --mem-per-rank 4G"), "a:0 a:1");
  EXPECT_EQ(pool.place("-np 1 --mem-per-rank 3G"), "b:0");
  EXPECT_EQ(pool.place("-np 1 --mem-per-rank 8G"), "no room");
  EXPECT_EQ(pool.place("-np 1 --resource x/y=2"), "a:2");
  EXPECT_EQ(pool.place("-np 1 --resource x/y=2"), "no room");
  EXPECT_EQ(pool.place("-np 1 --resource x/y=1 --mem-per-rank 2G"), "a:3");
}

TEST(PoolPlan, PassesOverAPartlyHeldHostForAWholeQuota) {
  for (const std::string option : {"-N", "-ppn"}) {
    Pool pool("a slots=2\nb slots=2");
    EXPECT_EQ(pool.place("-np 1"), "a:0-3");
    EXPECT_EQ(pool.place("-np 4 " + option + " 2"), "no room");
    EXPECT_EQ(pool.place("-np 2 " + option + " 2"), "b:0-3 b:4-7");
  }
}

TEST(PoolPlan, KeepsRanksBeyondTheSlotsOnTheJobsOwnCores) {
  Pool pool("a");
  pool.place("-np 6");
  EXPECT_EQ(pool.place("-np 3 --oversubscribe"), "a:6-7 a:6-7 a:6-7");
  EXPECT_TRUE(pool.last().plan.nodes[0].oversubscribed);
  EXPECT_EQ(pool.place("-np 1 --oversubscribe"), "no room");
}

TEST(PoolPlan, NeverSplitsACoresThreadsBetweenJobs) {
  Pool pool("a");
  EXPECT_EQ(pool.place("-np 3 --use-hwthread-cpus --cpus-per-rank 1"), "a:0 a:0 a:1");
  EXPECT_THAT(pool.last().plan.binding_of(1).cpus, ElementsAre(8));
  EXPECT_EQ(pool.place("-np 1 --bind-to hwthread"), "a:2");
  EXPECT_THAT(pool.last().plan.binding_of(0).cpus, ElementsAre(2));
  EXPECT_EQ(pool.place("-np 1 --use-hwthread-cpus --cpus-per-rank 11"), "no room");
  EXPECT_EQ(pool.place("-np 1 --use-hwthread-cpus --cpus-per-rank 10"), "a:3-7");
}

TEST(PoolPlan, WrapsDeclaredCoresAroundTheRealOnes) {
  Pool pool("a cores=12");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 6"), "a:0-5");
  EXPECT_EQ(pool.place("-np 1 --cpus-per-rank 4"), "a:0-1,6-7");
  EXPECT_EQ(pool.place("-np 3"), "no room");
  EXPECT_EQ(pool.place("-np 2"), "a:2 a:3");
}

TEST(PoolPlan, ClaimsTheCoresThatARankfileNames) {
  Pool pool("a");
  PlacementRequest pinned = Pool::request_for("-np 2");
  pinned.pins = {{kN0, "0"}, {kN0, "1:0-1"}};
  EXPECT_EQ(pool.place(pinned), "a:0 a:4-5");
  EXPECT_EQ(pool.place("-np 4"), "a:1 a:2 a:3 a:6");
  // The rankfile leaves no choice, so it is the clash of the claims that makes such a job wait.
  pinned.programs[0].count = 1;
  EXPECT_EQ(pool.place(pinned), "a:0");
  EXPECT_TRUE(Overlap(pool.last().claims[0], pool.jobs[0].found.claims[0]).any());
}

PlacementRequest queue_for(const std::string& line) {
  PlacementRequest queue = Pool::request_for(line);
  queue.queued_tasks = 100;
  return queue;
}

TEST(PoolPlan, GivesEachSeatOfAQueueAClaimOfItsOwn) {
  Pool pool("a slots=2 mem=8G\nb slots=2 mem=8G");
  EXPECT_EQ(pool.place(queue_for("--gpus-per-rank 1 --mem-per-rank 1G")), "a:4-5+0 b:4-5+0 a:6-7+1 b:6-7+1");
  const Claim third{kN0, {1}, {6, 7}, true, {"0000:12:00.0"}, uint64_t{1} << 30};
  ASSERT_EQ(pool.last().claims.size(), 4);
  EXPECT_EQ(pool.last().claims[2], third);
}

TEST(PoolPlan, ConfinesEachSeatOfAQueueToItsPartOfTheCores) {
  for (const char* line : {"--bind-to none", "--bind-to numa"}) {
    Pool pool("a slots=4");
    EXPECT_EQ(pool.place(queue_for(line)), "a:0-1 a:2-3 a:4-5 a:6-7") << line;
    EXPECT_THAT(pool.last().claims[1].cores, ElementsAre(2, 3)) << line;
  }
}

TEST(PoolPlan, LeavesEachSeatTheThreadsThatItIsGuaranteed) {
  Pool pool("a slots=4");
  pool.place(queue_for("--use-hwthread-cpus --cpus-per-rank 3"));
  EXPECT_THAT(*pool.last().plan.nodes.at(0).bindings,
              testing::Each(testing::Field(&Binding::cpus, testing::SizeIs(3))));
}

TEST(PoolPlan, MovesASeatToWhatIsFree) {
  Pool pool("a slots=8");
  EXPECT_EQ(pool.place("-np 5 --gpus-per-rank 1 --ranks-per-gpu 5"),
            "a:4-7+0 a:4-7+0 a:4-7+0 a:4-7+0 a:4-7+0");
  const PlacedSeat seat{{.gpus = {"kept"}}, {.gpus = {{.id = "3"}}}};
  const PlacedSeat moved = pool.move(seat, queue_for("--gpus-per-rank 1")).value();
  EXPECT_EQ(moved.claim, (Claim{kN0, {5}, {1}, true, {"0000:12:00.0"}}));
  EXPECT_EQ(moved.binding.environment.at("CUDA_VISIBLE_DEVICES"), "1");
  const PlacedSeat sharing = pool.move(seat, queue_for("--gpus-per-rank 1 --ranks-per-gpu 2")).value();
  EXPECT_EQ(sharing.claim, (Claim{kN0, {5}, {1}, true, {"kept"}}));
  EXPECT_EQ(sharing.binding.gpus.at(0).id, "3");
  EXPECT_EQ(sharing.binding.cpus, moved.binding.cpus);
  EXPECT_FALSE(pool.move(seat, queue_for("--cpus-per-rank 4")));
}

/// What the bindings on one host hold twice, or beyond what it has. Empty if there is nothing.
std::string held_twice(const Pool& pool, HostId host) {
  const Capacity& whole = pool.whole(host);
  std::map<std::string, std::set<const Pool::Held*>> users;
  std::set<std::string> owned;
  uint64_t slots = 0;
  uint64_t memory = 0;
  uint64_t named = 0;
  for (const Pool::Held& job : pool.jobs) {
    const Demand& demand = job.request.programs[0];
    const bool may_exceed_slots = job.request.oversubscribe || demand.per_host_replaces_slots;
    for (const NodePlan& node : job.found.plan.nodes) {
      if (node.host != host) continue;
      slots += may_exceed_slots ? 1 : node.ranks.size();
      for (const Binding& binding : *node.bindings) {
        const auto use = [&](const std::string& thing, bool owns) {
          users[thing].insert(&job);
          if (owns) owned.insert(thing);
        };
        for (const uint32_t cpu :
             binding.cpus.empty() ? std::vector<uint32_t>{0, 1, 2, 3, 4, 5, 6, 7} : binding.cpus)
          use(formatted("core {}", cpu % 8), whole.slots <= whole.cores || demand.cpus);
        for (const Gpu& gpu : binding.gpus) use("GPU " + gpu.id, true);
        memory += binding.memory_ceiling;
        named += demand.resources.size();
      }
    }
  }
  for (const std::string& thing : owned) {
    if (users[thing].size() > 1) return thing;
  }
  if (slots > whole.slots) return "slots";
  if (memory > whole.memory) return "memory";
  return named > whole.host->resources.at("x/y") ? "x/y" : "";
}

TEST(PoolPlan, HoldsNothingTwiceForRandomJobs) {
  size_t placed = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&](const Strings& choices) { return choices[random() % choices.size()] + " "; };
    std::string story;
    for (const std::string host : {"a ", "b "})
      story +=
          host + one_of({"", "slots=3", "slots=4", "slots=12", "slots=20", "cores=6"}) + "mem=16G x/y=3\n";
    Pool pool(story);
    for (int misses = 0; misses < 12;) {
      std::string line = one_of({"-np 1", "-np 1", "-np 2", "-np 3", "-np 5"});
      line += one_of({"", "", "", "-N 2", "-ppn 3", "--oversubscribe", "--map-by node", "--map-by numa"});
      line += one_of({"", "", "", "--cpus-per-rank 2", "--cpus-per-rank 1:3"});
      line += one_of({"", "", "--gpus-per-rank 1", "--mem-per-rank 3G:3G", "--resource x/y=1"});
      line +=
          one_of({"", "", "--bind-to none", "--bind-to core", "--bind-to package", "--use-hwthread-cpus"});
      const std::string result = pool.place(line);
      if (result == "no room") {
        // A job that ends leaves a hole among the others.
        if (++misses % 4 != 0 || misses == 12 || pool.jobs.empty()) continue;
        const size_t ended = random() % pool.jobs.size();
        pool.jobs.erase(pool.jobs.begin() + static_cast<ptrdiff_t>(ended));
        story += formatted("job {} of those left ends\n", ended);
        continue;
      }
      ++placed;
      story += formatted("{}=> {}\n", line, result);
      ASSERT_EQ(held_twice(pool, kN0) + held_twice(pool, kN1), "") << "seed " << seed << "\n" << story;
    }
  }
  EXPECT_GT(placed, 600);
}

}  // namespace
}  // namespace plaunch
