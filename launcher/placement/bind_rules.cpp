// Open MPI's and Hydra's ways to bind, which BindRule names. Each takes a host's ranks in the order in which
// they were placed.

#include "launcher/placement/bind_rules.hpp"

#include <algorithm>
#include <numeric>

#include "common/values/parse.hpp"
#include "launcher/placement/homes.hpp"
#include "launcher/placement/pinning.hpp"

namespace plaunch {
namespace {

void unite(CoreSet& set, const CoreSet& more) {
  CoreSet both;
  std::ranges::set_union(set, more, std::back_inserter(both));
  set = std::move(both);
}

class Rules {
 public:
  Rules(const Inventory& threads, const LocalRanks& ranks, const PlacementRequest& request)
      : request_(request), threads_(threads, request), size_(ranks.programs.size()) {
    const SmallJobLevels instead = ranks.is_in_small_job ? request.small_job : SmallJobLevels();
    const Level home_level = instead.spread_over.value_or(request.spread_over);
    const Level bind_level = instead.bind_level.value_or(request.bind_level);
    homes_ = threads_.parts(home_level);
    parts_ = threads_.parts(bind_level);
    binds_to_home_ = home_level == bind_level;
    has_no_home_ = home_level == Level::host;
    // Programs are placed one after the other.
    std::vector<uint32_t> programs = ranks.programs;
    std::ranges::sort(programs);
    chosen_ = choose_homes(threads_, homes_, programs, request);
  }

  /// Empty if there are too few cores.
  std::optional<std::vector<CoreSet>> least_used() const {
    std::vector<uint32_t> users(parts_.size());
    const auto has_room = [&](size_t part) { return users[part] < threads_.cores_in(parts_[part]); };
    std::vector<CoreSet> bound;
    for (const uint32_t home : chosen_) {
      size_t part =
          std::ranges::min(parts_touching(homes_[home]), {}, [&](size_t one) { return users[one]; });
      if (binds_to_home_ && !has_room(part)) part = nearest(part, has_room).value_or(part);
      CoreSet& own = bound.emplace_back();
      for (uint32_t cores = 0; cores < request_.cpus_per_rank; ++part) {
        if (part == parts_.size() && request_.allows_overload) part = 0;
        if (part == parts_.size() || (!has_room(part) && !request_.allows_overload)) return std::nullopt;
        ++users[part];
        cores += threads_.cores_in(parts_[part]);
        unite(own, parts_[part]);
      }
    }
    return bound;
  }

  /// Empty if there are too few cores.
  std::optional<std::vector<CoreSet>> first_free() const {
    const std::vector<CoreSet> cores = threads_.parts(Level::core);
    const std::vector<CoreSet> packages = threads_.parts(Level::package);
    std::vector<bool> taken(cores.size());
    const auto free_in = [&](const CoreSet& area) {
      std::vector<size_t> found;
      for (size_t core = 0; core < cores.size(); ++core) {
        if (!taken[core] && intersect(cores[core], area)) found.push_back(core);
      }
      return found;
    };
    const size_t wanted = request_.cpus_per_rank;
    std::vector<CoreSet> bound;
    for (const uint32_t home : chosen_) {
      if (request_.allows_overload && free_in(homes_[home]).size() < wanted) {
        for (size_t core = 0; core < cores.size(); ++core)
          taken[core] = taken[core] && !intersect(cores[core], homes_[home]);
      }
      // Several cores come from one package if any still has that many.
      const auto package =
          std::ranges::find_if(packages, [&](const CoreSet& one) { return free_in(one).size() >= wanted; });
      std::vector<size_t> own = free_in(has_no_home_ && package != packages.end() ? *package : homes_[home]);
      if (own.size() < wanted) return std::nullopt;
      own.resize(wanted);
      CoreSet& set = bound.emplace_back();
      for (const size_t core : own) {
        taken[core] = true;
        unite(set, wanted > 1 ? cores[core] : parts_[parts_touching(cores[core]).front()]);
      }
    }
    return bound;
  }

  std::vector<CoreSet> in_steps() const {
    const size_t group = request_.parts_per_home;
    const size_t count = request_.parts_per_rank;
    if (group > homes_.size())
      throw Error(formatted("it has only {} of the {} parts that the mapping or binding names", homes_.size(),
                            group));
    const size_t groups = homes_.size() / std::gcd(homes_.size(), group);
    const size_t total = threads_.inventory().cores.size();
    const bool divides_homes = total / parts_.size() * count < total / homes_.size() * group;
    std::vector<CoreSet> bound(size_);
    for (size_t rank = 0; rank < size_; ++rank) {
      std::vector<size_t> among;
      for (size_t home = 0; home < group; ++home)
        std::ranges::copy(parts_touching(homes_[(rank % groups * group + home) % homes_.size()]),
                          std::back_inserter(among));
      for (size_t step = 0; step < count; ++step) {
        unite(bound[rank], parts_[divides_homes ? among[(rank / groups * count + step) % among.size()]
                                                : (among.front() + step) % parts_.size()]);
      }
    }
    return bound;
  }

  std::vector<CoreSet> listed() const {
    const Inventory& threads = threads_.inventory();
    std::vector<uint32_t> cpus;
    for (const Core& thread : threads.cores) cpus.push_back(thread.cpus.front());
    std::ranges::sort(cpus);
    std::vector<CoreSet> bound(size_);
    for (size_t rank = 0; rank < size_; ++rank) {
      if (request_.cpu_lists.empty()) bound[rank] = threads_numbered({cpus[rank % cpus.size()]}, threads);
      if (rank < request_.cpu_lists.size()) bound[rank] = threads_numbered(request_.cpu_lists[rank], threads);
    }
    return bound;
  }

  Error too_few_cores() const {
    const uint32_t cores = threads_.cores_in(threads_.parts(Level::host).front());
    return Error(
        formatted("{}{} cannot be bound as asked without sharing some of its {}; use --bind-to none, or add "
                  ":overload-allowed to --bind-to",
                  counted(size_, "rank"),
                  request_.cpus_per_rank > 1 ? formatted(" of PE={}", request_.cpus_per_rank) : "",
                  counted(cores, request_.use_hwthreads ? "hardware thread" : "core")));
  }

 private:
  std::vector<size_t> parts_touching(const CoreSet& area) const {
    std::vector<size_t> found;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (intersect(parts_[part], area)) found.push_back(part);
    }
    return found;
  }

  /// The first after `part` that suits, or else the last before it.
  template <class Suits>
  std::optional<size_t> nearest(size_t part, const Suits& suits) const {
    for (size_t later = part + 1; later < parts_.size(); ++later) {
      if (suits(later)) return later;
    }
    while (part-- > 0) {
      if (suits(part)) return part;
    }
    return std::nullopt;
  }

  const PlacementRequest& request_;
  Threads threads_;
  size_t size_;
  std::vector<CoreSet> homes_;
  std::vector<CoreSet> parts_;    // what a rank is bound to
  std::vector<uint32_t> chosen_;  // each rank's home
  bool binds_to_home_ = false;
  bool has_no_home_ = false;
};

}  // namespace

CoreSet threads_numbered(const std::vector<uint32_t>& cpus, const Inventory& threads) {
  std::vector<uint32_t> allowed;
  for (const Core& thread : threads.cores) allowed.push_back(thread.cpus.front());
  CoreSet found;
  for (const uint32_t cpu : cpus) {
    const auto position = std::ranges::find(allowed, cpu);
    if (position == allowed.end())
      throw Error(
          formatted("the binding names CPU {}, but the job may use only {}", cpu, ranges_text(allowed)));
    unite(found, {static_cast<uint32_t>(position - allowed.begin())});
  }
  return found;
}

std::vector<CoreSet> bind_by_rule(const Inventory& threads, const LocalRanks& ranks,
                                  const PlacementRequest& request) {
  std::vector<CoreSet> bound(ranks.programs.size());
  if (request.bind_rule == BindRule::domains) return pin_ranks(threads, bound.size(), request.pinning);
  if (ranks.job_exceeds_slots && !request.binding_requested) return bound;
  const Rules rules(threads, ranks, request);
  if (request.bind_rule == BindRule::in_steps) return rules.in_steps();
  if (request.bind_rule == BindRule::listed) return rules.listed();
  const auto placed = request.bind_rule == BindRule::least_used ? rules.least_used() : rules.first_free();
  if (!placed && request.binding_requested) throw rules.too_few_cores();
  for (size_t rank = 0; placed && rank < bound.size(); ++rank)
    bound[rank] = (*placed)[ranks.position_of(rank)];
  return bound;
}

}  // namespace plaunch
