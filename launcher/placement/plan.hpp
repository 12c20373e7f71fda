#pragma once

#include <memory>

#include "common/wire/job_messages.hpp"
#include "launcher/placement/binding.hpp"

namespace plaunch {

/// A host with ranks. Its position in Plan::nodes is its node rank.
struct NodePlan {
  HostId host{};
  std::vector<Rank> ranks;
  std::shared_ptr<const std::vector<Binding>> bindings;  // by local rank; like hosts share them
  bool oversubscribed = false;
  std::vector<uint32_t> placed_order;  // by local rank, its position before --rank-by; empty: the same
};

struct RankPlan {
  uint32_t node = 0;
  uint32_t local_rank = 0;
  uint32_t program = 0;
};

struct Plan {
  std::vector<NodePlan> nodes;
  std::vector<RankPlan> ranks;
  bool exceeds_slots = false;  // on some host; worked out only for a rule that asks

  HostId host_of(Rank rank) const { return nodes[ranks[rank].node].host; }
  const Binding& binding_of(Rank rank) const {
    return (*nodes[ranks[rank].node].bindings)[ranks[rank].local_rank];
  }
};

/// What one host offers to a job.
struct Offer {
  HostId host{};
  const Inventory* usable = nullptr;
  Capacity capacity;
};

/// A plan without its bindings. Throws as make_plan does.
Plan map_ranks(const PlacementRequest& request, const std::vector<Offer>& offers, const std::string& source);
/// One task's seats in a queue's plan, as a job of their own.
Plan plan_of_task(const Plan& queue, Rank first_seat, const PlacementRequest& request);
/// Each once, in the order of their node ranks.
std::vector<HostId> hosts_of(const Plan& plan);
/// Of the first `ranks`, for a restart.
std::vector<EarlierRun::Place> places_in(const Plan& plan, size_t ranks);
LocalRanks local_ranks_of(const NodePlan& node, const Plan& plan, const PlacementRequest& request);

/// What each host offers this request; all zero for one that the job may not use.
std::vector<Capacity> capacities_of(const PlacementRequest& request, const Hosts& hosts,
                                    const std::vector<Survey>& surveys);

/// A pure function. Throws an Error that says why if there is no plan; `source` is where the hosts came from.
Plan make_plan(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys,
               const std::string& source);

/// Before it is contacted. A host whose slots are its cores has at least one.
inline uint32_t slots_for_sure(const Host& host, const PlacementRequest& request) {
  return host.slots.value_or(request.default_slots.value_or(host.cores.value_or(1)));
}

/// The hosts that the plan might use, whatever they turn out to have. The others need not be contacted.
std::vector<HostId> hosts_that_may_be_needed(const PlacementRequest& request, const Hosts& hosts);

}  // namespace plaunch
