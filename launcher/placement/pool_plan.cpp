// Placement beside other jobs:
//
// 1. Each host offers what the held claims leave of it, and the ranks are mapped onto those offers as usual.
// 2. On each host the job claims a slot for each rank, as far as it may, and those slots' share of the cores:
//    near its GPUs if it has any, and the least shared first.
// 3. The ranks are bound as if the claimed cores and the free GPUs were the whole host.
//
// A host may be declared with more cores than it has. Claims count the declared ones, and declared core i is
// the real core i modulo their number.

#include "launcher/placement/pool_plan.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "common/values/arithmetic.hpp"
#include "common/values/parse.hpp"
#include "launcher/placement/core_sharing.hpp"
#include "launcher/placement/gpu_assignment.hpp"

namespace plaunch {
namespace {

/// How many of what the request calls cores one core of the host has.
uint32_t threads_per_core(const PoolHost& host, const PlacementRequest& request) {
  if (!request.use_hwthreads || host.whole->usable.cores.empty()) return 1;
  return static_cast<uint32_t>(std::ranges::min(host.whole->usable.cores, {}, [](const Core& core) {
                                 return core.cpus.size();
                               }).cpus.size());
}

std::vector<Gpu> free_gpus(const PoolHost& host, const Vacancy& vacancy) {
  std::vector<Gpu> gpus = host.gpus;
  std::erase_if(gpus,
                [&](const Gpu& gpu) { return std::ranges::count(vacancy.held_gpus, gpu_key(gpu)) > 0; });
  return gpus;
}

Offer offer_of(const PoolHost& host, const std::vector<const Claim*>& held, const PlacementRequest& request) {
  const Capacity& whole = host.whole->capacity;
  Capacity free = whole;
  free.slots = host.slots;
  free.idle_gpus = free.gpus = static_cast<uint32_t>(host.gpus.size());
  free.gpu_mask = host.gpu_mask;
  if (!held.empty()) {
    const Vacancy vacancy(whole, held);
    free.idle_slots = host.slots;
    free.cores = vacancy.free_cores();
    free.slots = std::min(host.slots, static_cast<uint32_t>(vacancy.slots.size()));
    if (has_a_core_per_slot(whole)) free.slots = std::min(free.slots, free.cores);
    if (std::count(vacancy.sharers.begin(), vacancy.sharers.end(), std::nullopt) == whole.cores)
      free.slots = 0;
    free.memory = vacancy.memory;
    free.gpus = static_cast<uint32_t>(free_gpus(host, vacancy).size());
    for (const auto& [name, count] : whole.host->resources)
      free.held_resources[name] = count - vacancy.resources.at(name);
  }
  free.cores *= threads_per_core(host, request);
  free.most_ranks =
      request.oversubscribe && free.slots > 0 ? whole.host->max_slots.value_or(kMostRanks) : free.slots;
  return {host.id, &host.whole->usable, std::move(free)};
}

std::vector<Offer> offers_of(const std::vector<PoolHost>& hosts, const HeldClaims& held,
                             const PlacementRequest& request) {
  std::vector<Offer> offers;
  offers.reserve(hosts.size());
  for (const PoolHost& host : hosts) offers.push_back(offer_of(host, held(host.id), request));
  return offers;
}

/// Leaves a rank only those of its CPUs, or if it is unbound of all, that are on these cores.
void confine(Binding& binding, const std::vector<Core>& cores) {
  const std::vector<uint32_t> before = std::exchange(binding.cpus, {});
  std::set<uint32_t> numa_nodes;
  for (const Core& core : cores) {
    std::ranges::copy_if(core.cpus, std::back_inserter(binding.cpus),
                         [&](uint32_t cpu) { return before.empty() || std::ranges::count(before, cpu) > 0; });
    numa_nodes.insert(core.numa);
  }
  std::ranges::sort(binding.cpus);
  binding.numa_nodes = {numa_nodes.begin(), numa_nodes.end()};
}

/// Claims and binds for the ranks of one host.
class Claimant {
 public:
  Claimant(const PoolHost& host, const std::vector<const Claim*>& held, LocalRanks ranks,
           const PlacementRequest& request)
      : host_(host),
        whole_(host.whole->capacity),
        vacancy_(whole_, held),
        ranks_(std::move(ranks)),
        request_(request),
        usable_(host.whole->usable),
        real_cores_(static_cast<uint32_t>(usable_.cores.size())) {
    // The positions of --gpu-bind map: count all the GPUs, so such a job waits for the very ones that it
    // names.
    usable_.gpus = request.gpu_bind == GpuBind::map ? host.gpus : free_gpus(host, vacancy_);
  }

  void run(NodePlan& node, std::vector<Claim>& claims) {
    Claim claim{host_.id, vacancy_.slots};
    claim.slots.resize(std::min({claim.slots.size(), size(), size_t{host_.slots}}));
    claim.owns_cores =
        has_a_core_per_slot(whole_) || std::ranges::any_of(ranks_.programs, [&](uint32_t program) {
          return request_.programs[program].cpus.has_value();
        });
    if (ranks_.pinned_cores.empty()) {
      claim.cores = choose_cores(cores_wanted(claim.slots.size()), claim.owns_cores);
      std::set<uint32_t> real;
      for (const uint32_t core : claim.cores) real.insert(core % real_cores_);
      keep_cores(usable_, {real.begin(), real.end()});
    }
    std::vector<Binding> bindings = bind();
    node.oversubscribed =
        size() > usable_.cores.size() * threads_per_core(host_, request_) || whole_.slots > real_cores_;
    if (request_.queued_tasks) {
      claim_for_seats(claim, bindings, claims);
    } else {
      for (size_t rank = 0; rank < size(); ++rank) claim.add_needs(demand_of(rank), bindings[rank].gpus);
      if (!ranks_.pinned_cores.empty()) claim.cores = cores_of(bindings);
      claims.push_back(std::move(claim));
    }
    if (whole_.has_unnamed_cores) unbind_by_default(bindings, request_);
    node.bindings = std::make_shared<const std::vector<Binding>>(std::move(bindings));
  }

 private:
  size_t size() const { return ranks_.programs.size(); }
  const Demand& demand_of(size_t rank) const { return request_.programs[ranks_.programs[rank]]; }

  size_t cores_wanted(size_t slots) const {
    uint64_t counted_ranks = 0;
    Bounds<uint64_t> asked;
    for (size_t rank = 0; rank < size(); ++rank) {
      const auto& cpus = demand_of(rank).cpus;
      if (!cpus) continue;
      ++counted_ranks;
      asked = {asked.guaranteed + cpus->guaranteed, asked.ceiling + cpus->ceiling};
    }
    const auto share_of = [&](uint64_t ranks) {
      const uint64_t parts = std::min<uint64_t>(ranks, slots) * whole_.cores;
      return has_a_core_per_slot(whole_) ? parts / whole_.slots : divide_up(parts, whole_.slots);
    };
    const uint32_t threads = threads_per_core(host_, request_);
    const uint64_t others = size() - counted_ranks;
    const bool binds_single_cores =
        request_.bind_to == BindTo::level && is_core_or_thread(request_.bind_level);
    const uint64_t least_for_others = binds_single_cores && !has_a_core_per_slot(whole_) ? others : 0;
    return std::clamp(share_of(counted_ranks), divide_up(asked.guaranteed, threads),
                      divide_up(asked.ceiling, threads)) +
           std::max(share_of(others), least_for_others);
  }

  /// The real cores that each rank would like to be near, if the request has such a wish.
  std::vector<CoreSet> homes() const {
    std::vector<Binding> with_gpus(size());
    if (request_.gpu_bind == GpuBind::closest ||
        (request_.gpu_bind == GpuBind::map && request_.wants_devices()))
      at_place(formatted("on {}", whole_.host->label),
               [&] { assign_gpus(usable_.gpus, ranks_.programs, request_, with_gpus); });
    const auto parts = parts_of(usable_, request_.spread_over);
    std::vector<CoreSet> homes(size());
    for (size_t rank = 0; rank < size(); ++rank) {
      for (const Gpu& gpu : with_gpus[rank].gpus)
        std::ranges::copy(gpu.near_cores, std::back_inserter(homes[rank]));
      if (homes[rank].empty() && request_.spread_over != Level::host &&
          !is_core_or_thread(request_.spread_over))
        homes[rank] = parts[ranks_.position_of(rank) / request_.per_part.value_or(1) % parts.size()];
    }
    return homes;
  }

  std::vector<uint32_t> choose_cores(size_t wanted, bool owns) const {
    std::vector<uint32_t> open;
    for (uint32_t core = 0; core < vacancy_.sharers.size(); ++core) {
      if (vacancy_.sharers[core] == 0U || (vacancy_.sharers[core] && !owns)) open.push_back(core);
    }
    std::ranges::stable_sort(open, {}, [&](uint32_t core) { return vacancy_.sharers.at(core); });
    const std::vector<CoreSet> near = homes();
    std::vector<uint32_t> chosen;
    while (chosen.size() < wanted && !open.empty()) {
      const CoreSet& home = near[chosen.size() % near.size()];
      auto next = home.empty() ? open.end() : std::ranges::find_if(open, [&](uint32_t core) {
        return std::ranges::count(home, core % real_cores_) > 0;
      });
      if (next == open.end()) next = open.begin();
      chosen.push_back(*next);
      open.erase(next);
    }
    std::ranges::sort(chosen);
    return chosen;
  }

  std::vector<Binding> bind() const {
    std::vector<Binding> bindings = bind_ranks(
        whole_.host->label, request_.use_hwthreads ? split_into_threads(usable_) : usable_, ranks_, request_);
    if (usable_.cores.size() == real_cores_) return bindings;
    // A rank that would be unbound must still keep off the other jobs' cores.
    for (Binding& binding : bindings) {
      if (binding.cpus.empty()) confine(binding, usable_.cores);
    }
    return bindings;
  }

  std::vector<uint32_t> cores_of(std::span<const Binding> bindings) const {
    std::vector<uint32_t> cores;
    for (uint32_t core = 0; core < real_cores_; ++core) {
      const std::vector<uint32_t>& cpus = host_.whole->usable.cores[core].cpus;
      if (std::ranges::any_of(bindings, [&](const Binding& binding) {
            return binding.cpus.empty() || std::ranges::find_first_of(cpus, binding.cpus) != cpus.end();
          })) {
        cores.push_back(core);
      }
    }
    return cores;
  }

  void claim_for_seats(const Claim& all, std::vector<Binding>& bindings, std::vector<Claim>& claims) const {
    const std::vector<CoreSet> cores =
        whole_.cores > real_cores_ ? slices_of(all.cores) : separate_seats(bindings, all.cores.size());
    for (size_t seat = 0; seat < size(); ++seat) {
      Claim claim{all.host, {all.slots[seat % all.slots.size()]}, cores[seat], all.owns_cores};
      claim.add_needs(demand_of(seat), bindings[seat].gpus);
      claims.push_back(std::move(claim));
    }
  }

  std::vector<CoreSet> slices_of(const CoreSet& cores) const {
    std::vector<CoreSet> slices(size());
    for (size_t seat = 0; seat < size(); ++seat) {
      const size_t first = seat * cores.size() / size();
      for (size_t i = first; i < std::max(first + 1, (seat + 1) * cores.size() / size()); ++i)
        slices[seat].push_back(cores[i]);
    }
    return slices;
  }

  /// Each seat's cores. One that would share them with others gets only its part of the `claimed` ones, or a
  /// single task would hold what all the seats were given.
  std::vector<CoreSet> separate_seats(std::vector<Binding>& bindings, size_t claimed) const {
    std::vector<CoreSet> cores;
    std::vector<uint32_t> wanted_by(real_cores_);
    for (const Binding& binding : bindings) {
      for (const uint32_t core : cores.emplace_back(cores_of({&binding, 1}))) ++wanted_by[core];
    }
    std::vector<uint32_t> given_to(real_cores_);
    for (size_t seat = 0; seat < size(); ++seat) {
      CoreSet& own = cores[seat];
      const uint32_t guaranteed = demand_of(seat).cpus ? demand_of(seat).cpus->guaranteed : 1;
      const size_t part =
          std::max<size_t>(claimed / size(), divide_up(guaranteed, threads_per_core(host_, request_)));
      if (own.size() > part && std::ranges::any_of(own, [&](uint32_t core) { return wanted_by[core] > 1; })) {
        std::ranges::stable_sort(own, {}, [&](uint32_t core) { return given_to[core]; });
        own.resize(part);
        std::ranges::sort(own);
        std::vector<Core> kept;
        for (const uint32_t core : own) kept.push_back(host_.whole->usable.cores[core]);
        confine(bindings[seat], kept);
      }
      for (const uint32_t core : own) ++given_to[core];
    }
    return cores;
  }

  const PoolHost& host_;
  const Capacity& whole_;
  Vacancy vacancy_;
  LocalRanks ranks_;
  const PlacementRequest& request_;
  Inventory usable_;
  uint32_t real_cores_;
};

}  // namespace

PoolPlan plan_in_pool(const PlacementRequest& request, const std::vector<PoolHost>& hosts,
                      const HeldClaims& held, const std::string& source) {
  PoolPlan result{map_ranks(request, offers_of(hosts, held, request), source)};
  std::map<HostId, const PoolHost*> by_id;
  for (const PoolHost& host : hosts) by_id[host.id] = &host;
  std::vector<Claim> claims;
  std::vector<size_t> first_claims;
  for (NodePlan& node : result.plan.nodes) {
    first_claims.push_back(claims.size());
    Claimant(*by_id.at(node.host), held(node.host), local_ranks_of(node, result.plan, request), request)
        .run(node, claims);
  }
  if (!request.queued_tasks) return {std::move(result.plan), std::move(claims)};
  for (const RankPlan& seat : result.plan.ranks)
    result.claims.push_back(std::move(claims[first_claims[seat.node] + seat.local_rank]));
  return result;
}

std::optional<PlacedSeat> move_seat(const PlacedSeat& seat, PlacementRequest request, const PoolHost& host,
                                    const std::vector<const Claim*>& held) {
  Demand& demand = request.programs.front();
  // Under these, which GPU a seat has depends on the other seats.
  const bool keeps_gpus =
      demand.ranks_per_gpu > 1 || request.gpu_bind == GpuBind::map || request.show_all_gpus;
  if (keeps_gpus) demand.gpus.reset();
  demand.count = demand.per_host = request.per_part = std::nullopt;
  demand.per_gpu = false;
  request.spread_over = Level::host;
  request.oversubscribe = false;
  request.queued_tasks = 1;
  PoolPlan found;
  try {
    found = plan_in_pool(request, {host}, [&](HostId) { return held; }, {});
  } catch (const Error&) {
    return std::nullopt;
  }
  PlacedSeat moved{std::move(found.claims.front()), found.plan.binding_of(0)};
  if (!keeps_gpus) return moved;
  moved.claim.gpus = seat.claim.gpus;
  Binding binding = seat.binding;
  binding.cpus = moved.binding.cpus;
  binding.numa_nodes = moved.binding.numa_nodes;
  binding.threads = moved.binding.threads;
  return PlacedSeat{std::move(moved.claim), std::move(binding)};
}

std::vector<Shortage> shortages_in_pool(const PlacementRequest& request, uint64_t slots,
                                        const std::vector<PoolHost>& hosts, const HeldClaims& held) {
  const std::vector<Offer> offers = offers_of(hosts, held, request);
  std::vector<Shortage> shortages;
  for (const Dimension& dimension : FitProblem(request.programs, {}, 0).dimensions) {
    const bool is_slots = dimension.kind == Dimension::Kind::slots;
    Shortage shortage{dimension};
    for (const Demand& demand : request.programs) shortage.needed += dimension.needed(demand, *demand.count);
    if (is_slots) shortage.needed = slots;
    for (const Offer& offer : offers)
      shortage.free += is_slots ? offer.capacity.slots : dimension.available(offer.capacity);
    if (shortage.free < shortage.needed) shortages.push_back(std::move(shortage));
  }
  return shortages;
}

}  // namespace plaunch
