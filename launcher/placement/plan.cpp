#include "launcher/placement/plan.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/values/parse.hpp"
#include "launcher/placement/fit.hpp"
#include "launcher/placement/refusal.hpp"

namespace plaunch {
namespace {

struct Machines {
  Machines(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys)
      : usable(hosts.size()), capacities(hosts.size()) {
    const bool believe_masks = std::ranges::none_of(
        surveys, [](const Survey& survey) { return survey.inventory && !survey.inventory->gpus.empty(); });
    for (size_t host = 0; host < hosts.size(); ++host) {
      capacities[host].host = &hosts[host];
      if (surveys[host].inventory == nullptr) continue;
      Machine machine = make_machine(hosts[host], surveys[host], request, believe_masks);
      capacities[host] = machine.capacity;
      usable[host] = &*distinct.insert(std::move(machine.usable)).first;
    }
  }

  std::set<Inventory> distinct;
  std::vector<const Inventory*> usable;
  std::vector<Capacity> capacities;
};

class Planner {
 public:
  Planner(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys,
          const std::string& source)
      : request_(request),
        source_(source),
        machines_(request, hosts, surveys),
        problem_(request.programs, machines_.capacities, request.reserve_per_core) {
    problem_.round_robin = request.round_robin || request.queued_tasks;
  }

  Plan run() {
    const Ranks ranks = request_.pins.empty() ? mapped_ranks() : pinned_ranks();
    Plan plan;
    plan.ranks.reserve(ranks.size());
    constexpr uint32_t kUnused = std::numeric_limits<uint32_t>::max();
    std::vector<uint32_t> node_of_host(problem_.hosts.size(), kUnused);
    for (const auto& [host, program] : ranks) {
      if (node_of_host[host] == kUnused) {
        node_of_host[host] = static_cast<uint32_t>(plan.nodes.size());
        plan.nodes.push_back({host});
      }
      NodePlan& node = plan.nodes[node_of_host[host]];
      node.ranks.push_back(static_cast<Rank>(plan.ranks.size()));
      plan.ranks.push_back({node_of_host[host], static_cast<uint32_t>(node.ranks.size() - 1), program});
    }
    for (NodePlan& node : plan.nodes) bind(node, plan);
    return plan;
  }

 private:
  using Ranks = std::vector<std::pair<HostId, uint32_t>>;  // each rank's host and program

  const std::string& label_of(size_t host) const { return problem_.hosts[host].host->label; }

  /// The exact number that -N, -ppn or ppr asks of a host, if any does.
  std::optional<uint32_t> quota(size_t program, size_t host) const {
    if (problem_.programs[program].per_host || !request_.per_part) return problem_.programs[program].per_host;
    return static_cast<uint32_t>(std::min<size_t>(
        kMostRanks, *request_.per_part * parts_of(*machines_.usable[host], request_.spread_over).size()));
  }

  void set_limits() {
    for (size_t host = 0; host < problem_.hosts.size(); ++host) {
      Capacity& capacity = problem_.hosts[host];
      uint32_t replacing_slots = 0;
      for (size_t program = 0; program < problem_.programs.size(); ++program) {
        const Demand& demand = problem_.programs[program];
        const auto own = demand.only_hosts.find(static_cast<HostId>(host));
        uint32_t& limit = problem_.limits[program][host];
        if (capacity.slots == 0 || (!demand.only_hosts.empty() && own == demand.only_hosts.end())) {
          limit = 0;
        } else if (const auto exact = quota(program, host)) {
          limit = *exact;
          if (demand.per_host_replaces_slots) replacing_slots += limit;
        } else if (own != demand.only_hosts.end() && !request_.oversubscribe) {
          limit = own->second;
        }
      }
      capacity.slots =
          std::max(capacity.slots, std::min(replacing_slots, capacity.host->max_slots.value_or(kMostRanks)));
      capacity.most_ranks = std::max(capacity.most_ranks, capacity.slots);
    }
  }

  /// A host takes all the ranks that -N asks of it, or none.
  uint64_t whole_quota(size_t program, size_t host, uint64_t wanted) const {
    const uint32_t room = problem_.room_alone(host, program);
    if (room == 0 || room >= wanted) return room == 0 ? 0 : wanted;
    FitProblem alone({problem_.programs[program]}, {problem_.hosts[host]}, problem_.reserve_per_core);
    alone.programs[0].count = wanted;
    throw Error(
        formatted("on {}, {}", label_of(host), explain_refusal(alone, Fit::Verdict::cannot_fit, source_)));
  }

  void set_count(size_t program) {
    Demand& demand = problem_.programs[program];
    const bool has_quota = demand.per_host || request_.per_part;
    uint64_t count = 0;
    for (size_t host = 0; host < problem_.hosts.size(); ++host) {
      const uint32_t limit = problem_.limits[program][host];
      const bool is_reached = count < demand.count.value_or(kMostRanks);
      if (has_quota && is_reached &&
          std::min(limit, demand.count.value_or(limit)) > problem_.hosts[host].most_ranks) {
        throw Error(formatted("{} a host do not fit in the {} of {}; use {}, or declare more slots",
                              counted(limit, "rank"), counted(problem_.hosts[host].most_ranks, "slot"),
                              label_of(host),
                              request_.oversubscribe ? "a higher max_slots" : "--oversubscribe"));
      }
      if (has_quota && demand.count && !request_.queued_tasks) {
        if (is_reached) count += whole_quota(program, host, std::min<uint64_t>(limit, *demand.count - count));
      } else if (has_quota && !request_.queued_tasks) {
        count += limit;
      } else if (!demand.count || request_.queued_tasks) {
        count += std::min(problem_.room_alone(host, program), has_quota ? limit : problem_.hosts[host].slots);
      }
    }
    if (request_.queued_tasks) count = std::min<uint64_t>(count, *request_.queued_tasks);
    if (count > kMostRanks && !demand.count)
      throw Error("the job would have more than the limit of 16,000,000 ranks");
    // Where none fits, the refusal explains why not even one does.
    if (!demand.count || request_.queued_tasks) demand.count = std::max(1U, static_cast<uint32_t>(count));
  }

  Ranks mapped_ranks() {
    set_limits();
    uint64_t total = 0;
    for (size_t program = 0; program < problem_.programs.size(); ++program) {
      set_count(program);
      total += *problem_.programs[program].count;
    }
    if (total > kMostRanks) throw Error("the job would have more than the limit of 16,000,000 ranks");
    const Fit fit = find_fit(problem_);
    if (fit.verdict != Fit::Verdict::fits) throw Error(explain_refusal(problem_, fit.verdict, source_));

    Ranks ranks;
    ranks.reserve(total);
    for (uint32_t program = 0; program < problem_.programs.size(); ++program) {
      Ranks open;  // here, each host and how many it has left
      for (HostId host = 0; host < problem_.hosts.size(); ++host)
        open.emplace_back(host, fit.counts[host * problem_.programs.size() + program]);
      while (std::erase_if(open, [](const auto& entry) { return entry.second == 0; }), !open.empty()) {
        for (auto& [host, left] : open) {
          const uint32_t turn = problem_.round_robin ? 1 : left;
          ranks.insert(ranks.end(), turn, {host, program});
          left -= turn;
        }
      }
    }
    return ranks;
  }

  Ranks pinned_ranks() {
    Ranks ranks;
    std::map<HostId, std::vector<uint32_t>> loads;
    for (uint32_t program = 0; program < problem_.programs.size(); ++program) {
      const Demand& demand = problem_.programs[program];
      if (demand.per_host || demand.cpus || request_.per_part || request_.round_robin ||
          request_.spread_over != Level::host) {
        throw Error(
            "a rankfile says where each rank goes, so it cannot be combined with -N, --map-by or "
            "--cpus-per-rank");
      }
      for (size_t left = demand.count.value_or(static_cast<uint32_t>(request_.pins.size())); left > 0;
           --left) {
        if (ranks.size() == request_.pins.size())
          throw Error(formatted("the rankfile has no line for rank {}", ranks.size()));
        const HostId host = request_.pins[ranks.size()].host;
        std::vector<uint32_t>& load = loads.try_emplace(host, problem_.programs.size()).first->second;
        const bool has_room = problem_.room(host, program, load) > 0;
        ++load[program];
        if (!has_room)
          throw Error(formatted("the rankfile puts rank {} on {}, which has no room for it", ranks.size(),
                                label_of(host)));
        ranks.emplace_back(host, program);
      }
    }
    for (const auto& [host, load] : loads) {
      if (!problem_.keeps_reserve(host, load))
        throw Error(formatted("the rankfile leaves {} too little memory for the reserve", label_of(host)));
    }
    return ranks;
  }

  void bind(NodePlan& node, const Plan& plan) {
    const Inventory& usable = *machines_.usable[node.host];
    LocalRanks local_ranks;
    for (const Rank rank : node.ranks) {
      local_ranks.programs.push_back(plan.ranks[rank].program);
      if (!request_.pins.empty()) local_ranks.pinned_cores.push_back(request_.pins[rank].cores);
    }
    node.oversubscribed = node.ranks.size() > usable.cores.size();
    auto& bindings = bindings_[{&usable, local_ranks}];
    try {
      if (!bindings)
        bindings = std::make_shared<const std::vector<Binding>>(bind_ranks(usable, local_ranks, request_));
    } catch (const Error& error) {
      throw Error(formatted("on {}, {}", label_of(node.host), error.what()));
    }
    node.bindings = bindings;
  }

  const PlacementRequest& request_;
  const std::string& source_;
  Machines machines_;
  FitProblem problem_;
  std::map<std::pair<const Inventory*, LocalRanks>, std::shared_ptr<const std::vector<Binding>>> bindings_;
};

/// How many ranks the job has, if that alone decides how far down the list it reaches.
std::optional<uint64_t> size_if_only_slots_count(const PlacementRequest& request) {
  const Demand& demand = request.programs.front();
  const bool counts_more =
      demand.cpus || demand.memory || demand.gpus > 0U || request.reserve_per_core > 0 ||
      std::ranges::any_of(demand.resources, [](const auto& entry) { return entry.second > 0; });
  if (request.programs.size() > 1 || counts_more) return std::nullopt;
  return request.queued_tasks ? request.queued_tasks : demand.count;
}

}  // namespace

std::vector<Capacity> capacities_of(const PlacementRequest& request, const Hosts& hosts,
                                    const std::vector<Survey>& surveys) {
  return Machines(request, hosts, surveys).capacities;
}

Plan make_plan(const PlacementRequest& request, const Hosts& hosts, const std::vector<Survey>& surveys,
               const std::string& source) {
  return Planner(request, hosts, surveys, source).run();
}

std::vector<HostId> hosts_that_may_be_needed(const PlacementRequest& request, const Hosts& hosts) {
  std::set<HostId> pinned;
  for (const Pin& pin : request.pins) pinned.insert(pin.host);
  if (!pinned.empty()) return {pinned.begin(), pinned.end()};

  const auto size = size_if_only_slots_count(request);
  const Demand& first = request.programs.front();
  std::vector<HostId> needed;
  uint64_t sure_room = 0;
  for (HostId id = 0; id < hosts.size() && (!size || sure_room < *size); ++id) {
    const Host& host = hosts[id];
    const bool is_open = std::ranges::any_of(request.programs, [&](const Demand& demand) {
      return demand.only_hosts.empty() || demand.only_hosts.contains(id);
    });
    if (host.slots == 0U || !is_open) continue;
    needed.push_back(id);
    // A host whose slots are its cores has at least one.
    const uint32_t slots = host.slots.value_or(request.default_slots.value_or(host.cores.value_or(1)));
    const uint32_t quota = first.per_host.value_or(request.per_part.value_or(slots));
    sure_room += request.round_robin || request.queued_tasks               ? 1
                 : request.oversubscribe && !first.per_host_replaces_slots ? std::min(quota, slots)
                                                                           : quota;
  }
  return needed;
}

}  // namespace plaunch
