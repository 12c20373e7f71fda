// From a request to a plan:
//
// 1. -N, ppr and each program's own -H become a limit for each program on each host.
// 2. A program with no count gets as many ranks as fit.
// 3. The request's walk over the hosts or else the fit says how many ranks of each program go on each host,
//    and the ranking numbers them. A rankfile or a list of turns takes the place of these three steps.
//    In a restart of the same size, the ranks instead keep their hosts if they can.
// 4. Each host's ranks are bound. Hosts with the same hardware and the same ranks share one result.

#include "launcher/placement/plan.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/values/parse.hpp"
#include "launcher/placement/fit.hpp"
#include "launcher/placement/gpu_assignment.hpp"
#include "launcher/placement/host_walk.hpp"
#include "launcher/placement/kept_ranks.hpp"
#include "launcher/placement/refusal.hpp"
#include "launcher/placement/turns.hpp"

namespace plaunch {
namespace {

struct Offers {
  Offers(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys) {
    const bool believe_masks = must_believe_masks(surveys);
    all.reserve(hosts.size());
    for (size_t host = 0; host < hosts.size(); ++host) {
      Offer& offer = all.emplace_back(Offer{host_at(host), nullptr, {.host = &hosts[host]}});
      if (surveys[host].inventory == nullptr) continue;
      Machine machine = make_machine(hosts[host], surveys[host], request, believe_masks);
      offer.capacity = machine.capacity;
      offer.usable = &*distinct.insert(std::move(machine.usable)).first;
    }
  }

  std::set<Inventory> distinct;
  std::vector<Offer> all;
};

std::vector<Capacity> capacities_in(const std::vector<Offer>& offers) {
  std::vector<Capacity> capacities;
  capacities.reserve(offers.size());
  for (const Offer& offer : offers) capacities.push_back(offer.capacity);
  return capacities;
}

/// Here a host is a position among the offers.
class Planner {
 public:
  Planner(const PlacementRequest& request, const std::vector<Offer>& offers, const std::string& source)
      : request_(request),
        source_(source),
        offers_(offers),
        problem_(request.programs, capacities_in(offers), request.reserve_per_core) {
    problem_.round_robin = request.deals_by_host();
  }

  Plan run() {
    Ranks ranks = !request_.pins.empty() ? pinned_ranks()
                  : request_.has_turns()
                      ? deal_in_turns(problem_, request_, [this](HostId host) { return position_of(host); })
                      : mapped_ranks();
    if (request_.pins.empty() && !request_.earlier.ranks.empty()) keep_hosts(ranks);
    const bool may_reorder = request_.rank_by > RankBy::node;
    Plan plan;
    plan.ranks.reserve(ranks.size());
    constexpr uint32_t kUnused = std::numeric_limits<uint32_t>::max();
    std::vector<uint32_t> node_of_host(problem_.hosts.size(), kUnused);
    for (const auto& [host, program, position] : ranks) {
      if (node_of_host[host] == kUnused) {
        node_of_host[host] = static_cast<uint32_t>(plan.nodes.size());
        plan.nodes.push_back({offers_[host].host});
      }
      NodePlan& node = plan.nodes[node_of_host[host]];
      node.ranks.push_back(static_cast<Rank>(plan.ranks.size()));
      plan.ranks.push_back({node_of_host[host], static_cast<uint32_t>(node.ranks.size() - 1), program});
      if (may_reorder) node.placed_order.push_back(position);
      if (request_.bind_rule == BindRule::least_used && node.ranks.size() > problem_.hosts[host].slots)
        plan.exceeds_slots = true;
    }
    return plan;
  }

 private:
  using Ranks = std::vector<PlacedRank>;

  const std::string& label_of(size_t host) const { return problem_.hosts[host].host->label; }

  bool has_quota(size_t program) const { return problem_.programs[program].has_quota() || request_.per_part; }

  void keep_hosts(Ranks& ranks) {
    const EarlierRun& earlier = request_.earlier;
    if (!std::ranges::equal(ranks, earlier.ranks, {}, &PlacedRank::program, &EarlierRun::Place::program))
      return;
    if (request_.has_turns()) set_limits();
    std::vector<HostId> hosts;
    for (const Offer& offer : offers_) hosts.push_back(offer.host);
    auto kept = keep_ranks(problem_, hosts, earlier);
    if (!kept && earlier.must_stay) throw Error("the hosts that it had are not free");
    if (kept) ranks = std::move(*kept);
  }

  /// The exact number that -N, -ppn, -pergpu or ppr asks of a host.
  uint32_t quota(size_t program, size_t host) const {
    const Demand& demand = problem_.programs[program];
    if (demand.per_host) return *demand.per_host;
    if (demand.per_gpu)
      return Dimension{Dimension::Kind::gpus}.enough_for(demand, problem_.hosts[host].idle_gpus);
    return static_cast<uint32_t>(std::min<size_t>(
        kMostRanks, *request_.per_part * parts_of(*offers_[host].usable, request_.spread_over).size()));
  }

  /// Empty for a host that is not on offer.
  std::optional<uint32_t> position_of(HostId host) {
    for (auto next = static_cast<uint32_t>(positions_.size()); next < offers_.size(); ++next)
      positions_.emplace(offers_[next].host, next);
    const auto found = positions_.find(host);
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }

  std::shared_ptr<const Portions> limits_of(size_t program) {
    const Demand& demand = problem_.programs[program];
    Portions limits;
    for (uint32_t host = 0; demand.only_hosts.empty() && host < offers_.size(); ++host)
      limits.push_back({host, kMostRanks});
    for (const auto& [id, slots] : demand.only_hosts) {
      if (const auto host = position_of(id))
        limits.push_back({*host, request_.oversubscribe ? kMostRanks : slots});
    }
    for (Portion& limit : limits) {
      if (problem_.hosts[limit.host].slots == 0) {
        limit.ranks = 0;
      } else if (has_quota(program)) {
        limit.ranks = quota(program, limit.host);
      }
    }
    std::erase_if(limits, [](Portion limit) { return limit.ranks == 0; });
    std::ranges::sort(limits, {}, &Portion::host);
    return std::make_shared<const Portions>(std::move(limits));
  }

  void set_limits() {
    std::map<std::optional<uint32_t>, std::shared_ptr<const Portions>> by_per_host;  // for those with no -H
    std::map<std::shared_ptr<const Portions>, uint64_t> replacing;  // how many programs have each
    for (size_t program = 0; program < problem_.programs.size(); ++program) {
      const Demand& demand = problem_.programs[program];
      std::shared_ptr<const Portions>& limits = problem_.limits[program];
      const bool is_common = demand.only_hosts.empty() && !demand.per_gpu;
      limits = is_common ? by_per_host[demand.per_host] : nullptr;
      if (!limits) limits = limits_of(program);
      if (is_common) by_per_host[demand.per_host] = limits;
      if (demand.per_host_replaces_slots && has_quota(program)) ++replacing[limits];
    }
    std::vector<uint64_t> replacing_slots(offers_.size());
    for (const auto& [limits, programs] : replacing) {
      for (const Portion limit : *limits) replacing_slots[limit.host] += programs * limit.ranks;
    }
    bool is_shared = false;
    for (size_t host = 0; host < offers_.size(); ++host) {
      Capacity& capacity = problem_.hosts[host];
      const uint64_t replaced =
          std::min<uint64_t>(replacing_slots[host], capacity.host->max_slots.value_or(kMostRanks));
      capacity.slots = std::max(capacity.slots, static_cast<uint32_t>(replaced));
      capacity.most_ranks = std::max(capacity.most_ranks, capacity.slots);
      is_shared = is_shared || capacity.idle_slots;
    }
    for (size_t program = 0; is_shared && program < problem_.programs.size(); ++program) {
      if (has_quota(program)) pass_over_short_hosts(program);
    }
  }

  /// A host that other jobs have left with too little for a whole quota takes none of it.
  void pass_over_short_hosts(size_t program) {
    Portions limits = *problem_.limits[program];
    std::erase_if(limits, [&](Portion limit) {
      const Capacity& offered = offers_[limit.host].capacity;
      if (!offered.idle_slots) return false;
      const uint32_t wanted = std::min(limit.ranks, problem_.programs[program].count.value_or(limit.ranks));
      const bool lacks_slots =
          !request_.oversubscribe && offered.slots < std::min(wanted, *offered.idle_slots);
      return lacks_slots || problem_.room_alone(limit, program) < wanted;
    });
    problem_.limits[program] = std::make_shared<const Portions>(std::move(limits));
  }

  /// A host takes all the ranks that -N asks of it, or none.
  uint64_t whole_quota(size_t program, Portion limit, uint64_t wanted) const {
    const size_t host = limit.host;
    const uint32_t room = problem_.room_alone(limit, program);
    if (room == 0 || room >= wanted) return room == 0 ? 0 : wanted;
    FitProblem alone({problem_.programs[program]}, {problem_.hosts[host]}, problem_.reserve_per_core);
    alone.programs[0].count = wanted;
    throw Error(
        formatted("on {}, {}", label_of(host), explain_refusal(alone, Fit::Verdict::cannot_fit, source_)));
  }

  /// Where too few fit, the refusal explains why the least does not.
  void size_within_bounds(size_t program) {
    Demand& demand = problem_.programs[program];
    uint64_t room = 0;
    for (const Portion limit : *problem_.limits[program])
      room += std::min(problem_.room_alone(limit, program),
                       has_quota(program) ? limit.ranks : problem_.hosts[limit.host].slots);
    demand.count = static_cast<uint32_t>(std::clamp<uint64_t>(room, *demand.least, *demand.count));
  }

  void set_count(size_t program) {
    Demand& demand = problem_.programs[program];
    if (demand.least) size_within_bounds(program);
    const bool is_exact = has_quota(program);
    uint64_t count = 0;
    for (const Portion portion : *problem_.limits[program]) {
      const auto [host, limit] = portion;
      const bool is_reached = count < demand.count.value_or(kMostRanks);
      if (demand.count && !request_.queued_tasks && !(is_exact && is_reached)) break;
      if (is_exact && is_reached &&
          std::min<uint64_t>(limit, demand.count ? *demand.count - count : limit) >
              problem_.hosts[host].most_ranks) {
        throw Error(formatted("{} a host do not fit in the {} of {}; use {}, or declare more slots",
                              counted(limit, "rank"), counted(problem_.hosts[host].most_ranks, "slot"),
                              label_of(host),
                              request_.oversubscribe ? "a higher max_slots" : "--oversubscribe"));
      }
      if (demand.count && !request_.queued_tasks) {
        count += whole_quota(program, portion, std::min<uint64_t>(limit, *demand.count - count));
      } else if (is_exact && !request_.queued_tasks) {
        count += limit;
      } else {
        count +=
            std::min(problem_.room_alone(portion, program), is_exact ? limit : problem_.hosts[host].slots);
      }
    }
    const uint32_t together = request_.ranks_per_task;
    if (request_.queued_tasks) count = std::min(count, *request_.queued_ranks()) / together * together;
    if (count > kMostRanks && !demand.count)
      throw Error("the job would have more than the limit of 16,000,000 ranks");
    // Where none fits, the refusal explains why not even one does.
    if (!demand.count || request_.queued_tasks)
      demand.count = std::max(together, static_cast<uint32_t>(count));
  }

  Ranks mapped_ranks() {
    set_limits();
    uint64_t total = 0;
    for (size_t program = 0; program < problem_.programs.size(); ++program) {
      set_count(program);
      total += *problem_.programs[program].count;
      if (total > kMostRanks) throw Error("the job would have more than the limit of 16,000,000 ranks");
    }
    std::vector<const Inventory*> usable;
    usable.reserve(offers_.size());
    for (const Offer& offer : offers_) usable.push_back(offer.usable);
    if (request_.walk != HostWalk::own) {
      if (const auto portions = walk_hosts(problem_, usable, request_))
        return number_ranks(*portions, usable, request_);
    }
    const Fit fit = find_fit(problem_);
    const bool is_one_task =
        request_.ranks_per_task > 1 && problem_.programs.front().count == request_.ranks_per_task;
    if (fit.verdict != Fit::Verdict::fits)
      throw Error((is_one_task ? "with --ranks-per-task, " : "") +
                  explain_refusal(problem_, fit.verdict, source_));
    return number_ranks(fit.portions, usable, request_);
  }

  Ranks pinned_ranks() {
    Ranks ranks;
    std::map<uint32_t, Load> loads;
    for (uint32_t program = 0; program < problem_.programs.size(); ++program) {
      const Demand& demand = problem_.programs[program];
      if (demand.has_quota() || demand.cpus || request_.per_part || request_.round_robin ||
          request_.spread_over != Level::host) {
        throw Error(
            "a rankfile says where each rank goes, so it cannot be combined with -N, --map-by or "
            "--cpus-per-rank");
      }
      std::map<uint32_t, uint32_t> own;  // by host
      for (size_t left = demand.count.value_or(static_cast<uint32_t>(request_.pins.size())); left > 0;
           --left) {
        if (ranks.size() == request_.pins.size())
          throw Error(formatted("the rankfile has no line for rank {}", ranks.size()));
        const auto position = position_of(request_.pins[ranks.size()].host);
        if (!position)
          throw Error(formatted("the rankfile puts rank {} on a host that is not up", ranks.size()));
        const uint32_t host = *position;
        if (problem_.room({host, kMostRanks}, program, loads[host], own[host]) == 0)
          throw Error(formatted("the rankfile puts rank {} on {}, which has no room for it", ranks.size(),
                                label_of(host)));
        problem_.change(loads[host], program, own[host], own[host] + 1);
        ++own[host];
        ranks.push_back({host, program, loads[host].ranks - 1});
      }
    }
    for (const auto& [host, load] : loads) {
      if (!problem_.keeps_reserve(host, load))
        throw Error(formatted("the rankfile leaves {} too little memory for the reserve", label_of(host)));
    }
    return ranks;
  }

  const PlacementRequest& request_;
  const std::string& source_;
  const std::vector<Offer>& offers_;
  FitProblem problem_;
  std::map<HostId, uint32_t> positions_;  // filled when first needed
};

/// How many ranks the job has, if that alone decides how far down the list it reaches.
std::optional<uint64_t> size_if_only_slots_count(const PlacementRequest& request) {
  const Demand& demand = request.programs.front();
  const bool counts_more =
      demand.cpus || demand.memory || demand.gpus > 0U || request.reserve_per_core > 0 ||
      std::ranges::any_of(demand.resources, [](const auto& entry) { return entry.second > 0; });
  if (request.programs.size() > 1 || counts_more) return std::nullopt;
  if (request.queued_tasks) return request.queued_ranks();
  return demand.count;
}

}  // namespace

std::vector<Capacity> capacities_of(const PlacementRequest& request, const Hosts& hosts,
                                    const std::vector<Survey>& surveys) {
  return capacities_in(Offers(request, hosts, surveys).all);
}

Plan map_ranks(const PlacementRequest& request, const std::vector<Offer>& offers, const std::string& source) {
  if (request.earlier.ranks.empty()) return Planner(request, offers, source).run();
  // Should the size change, the hosts still keep their order, and the suspects come last.
  std::map<HostId, size_t> order;
  for (const EarlierRun::Place& place : request.earlier.ranks) order.try_emplace(place.host, order.size());
  for (const HostId host : request.earlier.suspects) order.try_emplace(host, SIZE_MAX);
  std::vector<Offer> sorted = offers;
  std::ranges::stable_sort(sorted, {}, [&](const Offer& offer) {
    const auto found = order.find(offer.host);
    return found != order.end() ? found->second : SIZE_MAX - 1;
  });
  return Planner(request, sorted, source).run();
}

Plan plan_of_task(const Plan& queue, Rank first_seat, const PlacementRequest& request) {
  Plan plan;
  std::map<uint32_t, uint32_t> nodes;  // by the queue's
  std::vector<std::vector<Binding>> bindings;
  for (Rank rank = 0; rank < request.ranks_per_task; ++rank) {
    const uint32_t queues_node = queue.ranks[first_seat + rank].node;
    const uint32_t node = nodes.try_emplace(queues_node, nodes.size()).first->second;
    if (node == plan.nodes.size()) {
      plan.nodes.push_back(
          {.host = queue.nodes[queues_node].host, .oversubscribed = queue.nodes[queues_node].oversubscribed});
      bindings.emplace_back();
    }
    plan.ranks.push_back({node, static_cast<uint32_t>(bindings[node].size())});
    plan.nodes[node].ranks.push_back(rank);
    bindings[node].push_back(queue.binding_of(first_seat + rank));
  }
  for (size_t node = 0; node < bindings.size(); ++node) {
    show_gpus(bindings[node], request.show_all_gpus, true);
    plan.nodes[node].bindings = std::make_shared<const std::vector<Binding>>(std::move(bindings[node]));
  }
  return plan;
}

std::vector<HostId> hosts_of(const Plan& plan) {
  std::vector<HostId> hosts;
  std::set<HostId> seen;
  for (const NodePlan& node : plan.nodes) {
    if (seen.insert(node.host).second) hosts.push_back(node.host);
  }
  return hosts;
}

std::vector<EarlierRun::Place> places_in(const Plan& plan, size_t ranks) {
  std::vector<EarlierRun::Place> places;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const RankPlan& placed = plan.ranks[rank];
    const NodePlan& node = plan.nodes[placed.node];
    places.push_back({node.host, placed.program,
                      node.placed_order.empty() ? placed.local_rank : node.placed_order[placed.local_rank]});
  }
  return places;
}

LocalRanks local_ranks_of(const NodePlan& node, const Plan& plan, const PlacementRequest& request) {
  LocalRanks ranks{.placed_order = node.placed_order,
                   .is_in_small_job = plan.ranks.size() <= 2,
                   .job_exceeds_slots = plan.exceeds_slots};
  for (const Rank rank : node.ranks) {
    ranks.programs.push_back(plan.ranks[rank].program);
    if (!request.pins.empty()) ranks.pinned_cores.push_back(request.pins[rank].cores);
  }
  return ranks;
}

Plan make_plan(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys,
               const std::string& source) {
  const Offers offers(request, hosts, surveys);
  Plan plan = map_ranks(request, offers.all, source);
  std::map<std::tuple<const Inventory*, std::optional<uint32_t>, LocalRanks>,
           std::shared_ptr<const std::vector<Binding>>>
      known;
  for (NodePlan& node : plan.nodes) {
    const Inventory& usable = *offers.all[node.host].usable;
    const LocalRanks ranks = local_ranks_of(node, plan, request);
    node.oversubscribed = node.ranks.size() > usable.cores.size();
    const Capacity& capacity = offers.all[node.host].capacity;
    const auto unnamed_cores = capacity.has_unnamed_cores ? std::optional(capacity.cores) : std::nullopt;
    auto& bindings = known[{&usable, unnamed_cores, ranks}];
    if (!bindings) {
      std::vector<Binding> made = bind_ranks(hosts[node.host].label, usable, ranks, request);
      if (unnamed_cores) {
        unbind_by_default(made, request);
        keep_threads_within(made, *unnamed_cores);
      }
      bindings = std::make_shared<const std::vector<Binding>>(std::move(made));
    }
    node.bindings = bindings;
  }
  return plan;
}

std::vector<HostId> hosts_that_may_be_needed(const PlacementRequest& request, const Hosts& hosts) {
  std::set<HostId> pinned;
  for (const Pin& pin : request.pins) pinned.insert(pin.host);
  if (!pinned.empty()) return {pinned.begin(), pinned.end()};
  if (request.has_turns()) return hosts_in_turns(request);

  const auto size = size_if_only_slots_count(request);
  const Demand& first = request.programs.front();
  bool any_will_do = false;
  std::set<HostId> named;
  for (const Demand& demand : request.programs) {
    any_will_do = any_will_do || demand.only_hosts.empty();
    for (const auto& entry : demand.only_hosts) named.insert(entry.first);
  }
  // Open MPI 5 goes on to the next host where the cores run out before the slots.
  const bool may_take_one = request.deals_by_host() || request.walk == HostWalk::span ||
                            (request.bind_rule == BindRule::first_free &&
                             (request.bind_to == BindTo::level || !request.cpu_set.empty()) &&
                             !first.per_host && !request.per_part);
  std::vector<HostId> needed;
  uint64_t sure_room = 0;
  for (HostId id{}; id < hosts.size() && (!size || sure_room < *size); id = host_at(id + 1)) {
    const Host& host = hosts[id];
    if (host.slots == 0U || !(any_will_do || named.contains(id))) continue;
    needed.push_back(id);
    const uint32_t slots = slots_for_sure(host, request);
    const uint32_t quota = first.per_host.value_or(request.per_part.value_or(slots));
    sure_room += may_take_one                                              ? 1
                 : request.oversubscribe && !first.per_host_replaces_slots ? std::min(quota, slots)
                                                                           : quota;
  }
  return needed;
}

}  // namespace plaunch
