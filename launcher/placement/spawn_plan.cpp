// A spawned world is placed as a new job in a pool would be. The job's running ranks on each host become one
// more held claim, and count against that host's max_slots.

#include "launcher/placement/spawn_plan.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

/// All the cores that the ranks are bound to, if that leaves one for each free slot. Else only those that
/// they asked for or that their slots stand for, so that new ranks share the rest.
std::set<uint32_t> cores_held(const SpawnHost& place, const Vacancy& vacancy, size_t free_slots,
                              bool only_requested) {
  const Capacity& whole = place.host.whole->capacity;
  const std::vector<Core>& real = place.host.whole->usable.cores;
  std::set<uint32_t> bound;
  std::set<uint32_t> least;
  for (const SpawnHost::OwnRank& rank : place.own) {
    const std::vector<uint32_t>& cpus = rank.binding->cpus;
    const uint32_t share = only_requested ? 0 : std::max(1U, whole.cores / std::max(1U, whole.slots));
    uint32_t wanted = rank.demand->cpus ? rank.demand->cpus->guaranteed : share;
    for (uint32_t core = 0; core < whole.cores; ++core) {
      const std::vector<uint32_t>& threads = real[core % real.size()].cpus;
      if (!vacancy.sharers[core] ||
          (!cpus.empty() && std::ranges::find_first_of(threads, cpus) == threads.end()))
        continue;
      bound.insert(core);
      if (wanted > 0 && least.insert(core).second) --wanted;
    }
  }
  const bool any_requested =
      std::ranges::any_of(place.own, [](const auto& rank) { return rank.demand->cpus.has_value(); });
  return !only_requested && !any_requested && vacancy.free_cores() >= bound.size() + free_slots ? bound
                                                                                                : least;
}

Claim claim_of_own_ranks(const SpawnHost& place, bool oversubscribes) {
  const Capacity& whole = place.host.whole->capacity;
  const Vacancy vacancy(whole, place.others);
  Claim claim{place.host.id, vacancy.slots};
  std::stable_partition(claim.slots.begin(), claim.slots.end(),
                        [&](uint32_t slot) { return std::ranges::count(place.leased_slots, slot) > 0; });
  claim.slots.resize(oversubscribes ? 0 : std::min(claim.slots.size(), place.own.size()));
  const std::set<uint32_t> cores =
      cores_held(place, vacancy, vacancy.slots.size() - claim.slots.size(), oversubscribes);
  claim.cores = {cores.begin(), cores.end()};
  claim.owns_cores = has_a_core_per_slot(whole);
  for (const SpawnHost::OwnRank& rank : place.own) {
    claim.owns_cores = claim.owns_cores || rank.demand->cpus;
    claim.add_needs(*rank.demand, rank.binding->gpus);
  }
  return claim;
}

void check_slots(const PlacementRequest& request, const std::vector<PoolHost>& hosts,
                 const HeldClaims& held) {
  uint64_t wanted = 0;
  for (const Demand& demand : request.programs) wanted += demand.count.value();
  for (const Shortage& shortage : shortages_in_pool(request, wanted, hosts, held)) {
    if (shortage.dimension.kind != Dimension::Kind::slots) continue;
    throw Error(
        formatted("it needs {}, and the hosts have {} free; declare more slots, or use --oversubscribe",
                  counted(wanted, "slot"), shortage.free));
  }
}

}  // namespace

PoolPlan plan_spawn(const PlacementRequest& request, const std::vector<SpawnHost>& hosts,
                    const std::string& source) {
  std::deque<Host> declared;
  std::deque<Machine> machines;
  std::deque<Claim> own_claims;
  std::vector<PoolHost> offered;
  std::map<HostId, std::vector<const Claim*>> held;
  for (const SpawnHost& place : hosts) {
    const auto own = static_cast<uint32_t>(place.own.size());
    PoolHost& host = offered.emplace_back(place.host);
    held[host.id] = place.others;
    if (own == 0) continue;
    held[host.id].push_back(&own_claims.emplace_back(claim_of_own_ranks(place, request.oversubscribe)));
    if (!request.oversubscribe) host.slots -= std::min(host.slots, own);
    if (const auto most = host.whole->capacity.host->max_slots) {
      Machine& machine = machines.emplace_back(*host.whole);
      Host& narrowed = declared.emplace_back(*machine.capacity.host);
      narrowed.max_slots = *most - std::min(*most, own);
      machine.capacity.host = &narrowed;
      host.slots = std::min(host.slots, *narrowed.max_slots);
      host.whole = &machine;
    }
  }
  const HeldClaims held_on = [&](HostId host) { return held.at(host); };
  if (!request.oversubscribe) check_slots(request, offered, held_on);
  PoolPlan found = plan_in_pool(request, offered, held_on, source);
  for (NodePlan& node : found.plan.nodes) node.oversubscribed = node.oversubscribed || request.oversubscribe;
  return found;
}

}  // namespace plaunch
