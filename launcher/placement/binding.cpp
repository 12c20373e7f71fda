// Binds one host's ranks:
//
// 1. Each rank gets its GPUs.
// 2. It gets its cores from an ordered --cpu-set, a rankfile or another launcher's rule. Otherwise the cores
//    are shared out near each rank's GPUs or home, and --bind-to may widen a share to whole parts.
// 3. Its number of threads follows from its cores and how many share them, and its network card from its
//    GPUs or else its cores.

#include "launcher/placement/binding.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/values/parse.hpp"
#include "launcher/placement/bind_rules.hpp"
#include "launcher/placement/core_sharing.hpp"
#include "launcher/placement/gpu_assignment.hpp"

namespace plaunch {
namespace {

void add_range(std::string_view range, const CoreSet& among, std::string_view whole, CoreSet& cores) {
  const size_t dash = range.find('-');
  const auto first = range == "*" ? 0 : to_number<size_t>(range.substr(0, dash));
  const auto last = range == "*" ? among.size() - 1 : to_number<size_t>(range.substr(dash + 1));
  if (!first || !last || *last < *first)
    throw Error(formatted("the rankfile's slot={} is not like 0-3 or 1:0-2", whole));
  if (*last >= among.size())
    throw Error(
        formatted("the rankfile's slot={} names core {}, but there are only {}", whole, *last, among.size()));
  for (size_t i = *first; i <= *last; ++i) cores.push_back(among[i]);
}

/// "0-3,6" counts the host's cores; "1:0-2" counts those of package 1.
CoreSet pinned_cores(std::string_view text, const Inventory& inventory) {
  const auto packages = parts_of(inventory, Level::package);
  CoreSet cores;
  for (const std::string_view group : split(text, ';')) {
    CoreSet among = parts_of(inventory, Level::host).front();
    for (std::string_view range : split(group, ',')) {
      if (const size_t colon = range.find(':'); colon != std::string_view::npos) {
        const auto package = to_number<size_t>(range.substr(0, colon));
        if (!package || *package >= packages.size())
          throw Error(formatted("the rankfile's slot={} names a package that is not among the {}", text,
                                packages.size()));
        among = packages[*package];
        range.remove_prefix(colon + 1);
      }
      add_range(range, among, text, cores);
    }
  }
  const std::set<uint32_t> distinct(cores.begin(), cores.end());
  return {distinct.begin(), distinct.end()};
}

class Binder {
 public:
  Binder(const Inventory& inventory, const LocalRanks& local_ranks, const PlacementRequest& request)
      : inventory_(inventory),
        local_ranks_(local_ranks),
        request_(request),
        bindings_(local_ranks.programs.size()) {}

  std::vector<Binding> run() {
    assign_gpus(inventory_.gpus, local_ranks_.programs, request_, bindings_);
    std::vector<CoreSet> cores = choose_cores();
    for (CoreSet& set : cores) {
      if (set.empty() && !request_.cpu_set.empty()) set = parts_of(inventory_, Level::host).front();
    }
    std::vector<uint32_t> users(inventory_.cores.size());
    for (const CoreSet& set : cores) {
      for (const uint32_t core : set) ++users[core];
    }
    for (size_t rank = 0; rank < bindings_.size(); ++rank) {
      describe(bindings_[rank], cores[rank]);
      bindings_[rank].threads = threads_for(rank, cores[rank], users);
      choose_nic(bindings_[rank], cores[rank], rank);
      if (const auto& memory = demand_of(rank).memory) bindings_[rank].memory_ceiling = memory->ceiling;
    }
    return std::move(bindings_);
  }

 private:
  const Demand& demand_of(size_t rank) const { return request_.programs[local_ranks_.programs[rank]]; }
  bool binds_single_cores() const {
    return request_.bind_to == BindTo::level && is_core_or_thread(request_.bind_level);
  }

  std::vector<CoreSet> choose_cores() const {
    std::vector<CoreSet> cores(bindings_.size());
    if (request_.takes_cpu_set_in_order) return cores_in_order_of_set();
    if (request_.bind_to == BindTo::none) return cores;
    if (!local_ranks_.pinned_cores.empty()) {
      for (size_t rank = 0; rank < cores.size(); ++rank)
        cores[rank] = pinned_cores(local_ranks_.pinned_cores[rank], inventory_);
      return cores;
    }
    if (request_.bind_rule != BindRule::own) return bind_by_rule(inventory_, local_ranks_, request_);
    const std::vector<CoreWish> wishes = make_wishes();
    cores = share_cores(inventory_, wishes);
    if (binds_single_cores()) {
      require_cores(wishes, cores);
    } else if (request_.bind_to == BindTo::level) {
      widen(wishes, cores);
    } else if (lacks_guarantee(wishes, cores)) {
      // The host was declared with more cores than it has, and default binding gives way.
      cores.assign(cores.size(), {});
    }
    return cores;
  }

  std::vector<CoreSet> cores_in_order_of_set() const {
    const std::vector<uint32_t>& listed = request_.cpu_set;
    if (bindings_.size() > listed.size())
      throw Error(formatted("{} cannot each have one of the {} listed", counted(bindings_.size(), "rank"),
                            counted(listed.size(), "core")));
    const auto parts = parts_of(inventory_, request_.use_hwthreads ? Level::hwthread : Level::whole_core);
    std::vector<CoreSet> cores;
    for (size_t rank = 0; rank < bindings_.size(); ++rank)
      cores.push_back(parts[static_cast<size_t>(
          std::ranges::count_if(listed, [&](uint32_t core) { return core < listed[rank]; }))]);
    return cores;
  }

  static bool lacks_guarantee(const std::vector<CoreWish>& wishes, const std::vector<CoreSet>& cores) {
    for (size_t rank = 0; rank < cores.size(); ++rank) {
      if (wishes[rank].count && cores[rank].empty()) return true;
    }
    return false;
  }

  /// The cores that Slurm grants a task may be hardware threads, so they are a wish and never limit the fit.
  std::optional<Bounds<uint32_t>> granted_cores(size_t rank) const {
    const auto cpus = demand_of(rank).granted_cpus;
    if (!cpus || *cpus * bindings_.size() > inventory_.cores.size()) return std::nullopt;
    return Bounds<uint32_t>{*cpus, *cpus};
  }

  std::vector<CoreWish> make_wishes() const {
    const auto parts = parts_of(inventory_, request_.spread_over);
    const bool spreads_over_cores = is_core_or_thread(request_.spread_over);
    std::vector<CoreWish> wishes(bindings_.size());
    for (size_t rank = 0; rank < wishes.size(); ++rank) {
      CoreWish& wish = wishes[rank];
      wish.count = demand_of(rank).cpus ? demand_of(rank).cpus : granted_cores(rank);
      const bool fills_cores_in_order = spreads_over_cores && wish.count;
      if (!wish.count && binds_single_cores()) wish.count = {1, 1};
      std::set<uint32_t> near;
      for (const Gpu& gpu : bindings_[rank].gpus) near.insert(gpu.near_cores.begin(), gpu.near_cores.end());
      wish.must_be_home = !near.empty() && request_.gpu_bind != GpuBind::order;
      wish.takes_spare_cores =
          wish.must_be_home && demand_of(rank).per_gpu && request_.bind_to == BindTo::share;
      if (wish.must_be_home) {
        wish.home.assign(near.begin(), near.end());
      } else if (request_.spread_over != Level::host && !fills_cores_in_order) {
        wish.home = parts[local_ranks_.position_of(rank) / request_.per_part.value_or(1) % parts.size()];
      }
    }
    return wishes;
  }

  void require_cores(const std::vector<CoreWish>& wishes, std::vector<CoreSet>& cores) const {
    size_t wanted = 0;
    size_t next = 0;
    for (const CoreWish& wish : wishes) wanted += wish.count->guaranteed;
    for (size_t rank = 0; rank < cores.size(); ++rank) {
      if (!cores[rank].empty()) continue;
      const uint32_t count = wishes[rank].count->guaranteed;
      if (!(request_.oversubscribe || request_.allows_overload) || count > inventory_.cores.size()) {
        const std::string_view unit = request_.bind_level == Level::core ? "core" : "hwthread";
        throw Error(
            formatted("--bind-to {} needs {}, but there are only {}; use --bind-to none, or --oversubscribe "
                      "to share them",
                      unit, counted(wanted, unit), inventory_.cores.size()));
      }
      while (cores[rank].size() < count)
        cores[rank].push_back(static_cast<uint32_t>(next++ % inventory_.cores.size()));
    }
  }

  void widen(const std::vector<CoreWish>& wishes, std::vector<CoreSet>& cores) const {
    const auto parts = parts_of(inventory_, request_.bind_level);
    for (size_t rank = 0; rank < cores.size(); ++rank) {
      CoreSet anchors = cores[rank].empty() ? wishes[rank].home : cores[rank];
      if (anchors.empty()) anchors = parts[rank * parts.size() / cores.size()];
      // A guarantee may span several parts; an even share is cut down to one.
      if (!wishes[rank].count) anchors.resize(1);
      cores[rank].clear();
      for (const CoreSet& part : parts) {
        if (std::ranges::find_first_of(part, anchors) != part.end())
          std::ranges::copy(part, std::back_inserter(cores[rank]));
      }
    }
  }

  void describe(Binding& binding, const CoreSet& cores) const {
    for (const uint32_t position : cores) {
      const Core& core = inventory_.cores[position];
      std::ranges::copy(core.cpus, std::back_inserter(binding.cpus));
      if (std::ranges::count(binding.numa_nodes, core.numa) == 0) binding.numa_nodes.push_back(core.numa);
    }
    std::ranges::sort(binding.cpus);
  }

  uint32_t threads_for(size_t rank, const CoreSet& cores, const std::vector<uint32_t>& users) const {
    double part = 0;
    for (const uint32_t core : cores) part += 1.0 / users[core];
    if (cores.empty()) {
      const auto& cpus = demand_of(rank).cpus;
      part = cpus ? cpus->guaranteed
                  : static_cast<double>(inventory_.cores.size()) / static_cast<double>(bindings_.size());
    }
    return std::max(1U, static_cast<uint32_t>(part + 1e-6));
  }

  void choose_nic(Binding& binding, const CoreSet& cores, size_t rank) const {
    Strings candidates;
    for (const Gpu& gpu : binding.gpus) {
      if (!gpu.nic.empty() && std::ranges::count(candidates, gpu.nic) == 0) candidates.push_back(gpu.nic);
    }
    if (candidates.empty() && !inventory_.nics.empty()) {
      std::vector<const Nic*> near;
      for (const Nic& nic : inventory_.nics) {
        if (cores.empty() || std::ranges::find_first_of(cores, nic.near_cores) != cores.end())
          near.push_back(&nic);
      }
      candidates.push_back(near.empty() ? inventory_.nics[rank % inventory_.nics.size()].name
                                        : near[rank % near.size()]->name);
    }
    binding.nic = joined(candidates, ",");
    if (!request_.bind_nic) return;
    if (candidates.empty()) throw Error("--nic-bind finds no InfiniBand card with an active port");
    // Without the =, NCCL would take mlx5_1 to mean mlx5_10 too.
    binding.environment["NCCL_IB_HCA"] = "=" + binding.nic;
    for (std::string& name : candidates) {
      const auto nic = std::ranges::find(inventory_.nics, name, &Nic::name);
      name += formatted(":{}", nic != inventory_.nics.end() ? nic->port : 1);
    }
    binding.environment["UCX_NET_DEVICES"] = joined(candidates, ",");
  }

  const Inventory& inventory_;
  const LocalRanks& local_ranks_;
  const PlacementRequest& request_;
  std::vector<Binding> bindings_;
};

Inventory within_cpu_set(Inventory usable, std::vector<uint32_t> cpu_set) {
  std::ranges::sort(cpu_set);
  if (cpu_set.back() >= usable.cores.size())
    throw Error(formatted("--cpu-set names core {}, but there are only {}, counted from 0", cpu_set.back(),
                          usable.cores.size()));
  keep_cores(usable, cpu_set);
  return usable;
}

}  // namespace

std::vector<Binding> bind_ranks(std::string_view host, const Inventory& usable, const LocalRanks& local_ranks,
                                const PlacementRequest& request) {
  const bool by_threads = request.bind_to == BindTo::level &&
                          (request.bind_level == Level::hwthread || request.bind_rule != BindRule::own);
  try {
    Inventory allowed = request.cpu_set.empty() ? usable : within_cpu_set(usable, request.cpu_set);
    if (by_threads) allowed = split_into_threads(allowed);
    return Binder(allowed, local_ranks, request).run();
  } catch (const Error& error) {
    throw Error(formatted("on {}, {}", host, error.what()));
  }
}

void unbind_by_default(std::vector<Binding>& bindings, const PlacementRequest& request) {
  if (request.requires_binding() || request.binding_requested) return;
  for (Binding& binding : bindings) {
    binding.cpus.clear();
    binding.numa_nodes.clear();
  }
}

void keep_threads_within(std::vector<Binding>& bindings, uint32_t cores) {
  uint64_t threads = 0;
  for (const Binding& binding : bindings) threads += binding.threads;
  if (threads <= cores) return;
  for (Binding& binding : bindings)
    binding.threads = std::max(1U, static_cast<uint32_t>(uint64_t{binding.threads} * cores / threads));
}

}  // namespace plaunch
