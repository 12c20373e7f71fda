// Open MPI goes round the hosts and gives each a helping of the program's ranks, until none is left. The
// walks differ in the size of a helping. Ranks beyond the slots are then dealt one at a time.

#include "launcher/placement/host_walk.hpp"

#include <algorithm>

#include "common/values/parse.hpp"
#include "launcher/placement/homes.hpp"

namespace plaunch {
namespace {

class Walk {
 public:
  Walk(const FitProblem& problem, const std::vector<const Inventory*>& usable,
       const PlacementRequest& request)
      : problem_(problem), usable_(usable), request_(request), loads_(usable.size()) {}

  std::optional<Portions> place(size_t program) {
    program_ = program;
    left_ = problem_.programs[program].count.value();
    stops_.clear();
    uint64_t free_slots = 0;
    for (const Portion limit : *problem_.limits[program]) {
      stops_.push_back({limit});
      free_slots += free_slots_of(limit.host);
    }
    const bool has_quota = problem_.programs[program].has_quota() || request_.per_part;
    const HostWalk walk = has_quota ? HostWalk::fill : request_.walk;
    const bool ignores_slots = has_quota || (walk == HostWalk::even_up && left_ > free_slots) ||
                               (walk == HostWalk::even_down && request_.oversubscribe);
    go_round(walk, ignores_slots);
    // Those that are least over their slots come first.
    std::ranges::stable_sort(stops_, {}, [&](const Stop& stop) {
      return int64_t{loads_[stop.limit.host].ranks} - problem_.hosts[stop.limit.host].slots;
    });
    go_round(HostWalk::own, true);
    if (left_ > 0) return std::nullopt;
    Portions portions;
    for (const Stop& stop : stops_) {
      if (stop.ranks == 0) continue;
      if (!problem_.keeps_reserve(stop.limit.host, loads_[stop.limit.host])) return std::nullopt;
      portions.push_back({stop.limit.host, stop.ranks});
    }
    std::ranges::sort(portions, {}, &Portion::host);
    return portions;
  }

 private:
  struct Stop {
    Portion limit;
    uint32_t ranks = 0;
  };

  /// Each is worked out once for hosts that are alike.
  struct Sizes {
    uint32_t parts = 0;
    uint32_t bindable = 0;
  };

  const Sizes& sizes_of(uint32_t host) {
    const auto [entry, is_new] = sizes_.try_emplace(usable_[host]);
    if (is_new) {
      const bool needs_free_cores = request_.bind_rule == BindRule::first_free &&
                                    request_.bind_to == BindTo::level && !request_.allows_overload &&
                                    (request_.binding_requested || request_.spread_over != Level::host);
      entry->second = {
          static_cast<uint32_t>(Threads(*usable_[host], request_).parts(request_.spread_over).size()),
          needs_free_cores ? room_to_bind(*usable_[host], request_) : kMostRanks};
      if (request_.bind_rule == BindRule::first_free && !request_.cpu_set.empty())
        entry->second.bindable = static_cast<uint32_t>(request_.cpu_set.size());
    }
    return entry->second;
  }

  uint32_t free_slots_of(uint32_t host) const {
    const uint32_t slots = problem_.hosts[host].slots;
    return slots - std::min(slots, loads_[host].ranks);
  }

  uint32_t room_at(const Stop& stop, bool ignores_slots) {
    const uint32_t host = stop.limit.host;
    const uint32_t bindable = sizes_of(host).bindable;
    return std::min({problem_.room(stop.limit, program_, loads_[host], stop.ranks),
                     bindable - std::min(bindable, loads_[host].ranks),
                     ignores_slots ? kMostRanks : free_slots_of(host)});
  }

  void go_round(HostWalk walk, bool ignores_slots) {
    std::vector<Stop*> open;
    for (Stop& stop : stops_) {
      if (room_at(stop, ignores_slots) > 0) open.push_back(&stop);
    }
    // Open MPI 5 divides by all the hosts in each round, and 4 by those that took some in the last.
    auto divisor = static_cast<uint32_t>(open.size());
    while (left_ > 0 && !open.empty()) {
      uint32_t average = std::max(1U, left_ / divisor);
      uint32_t remainder = left_ - std::min(left_, average * divisor);
      if (walk == HostWalk::even_up) divisor = static_cast<uint32_t>(open.size());
      for (Stop* stop : open) {
        const uint32_t host = stop->limit.host;
        uint32_t helping = 1;
        if (walk == HostWalk::fill) helping = left_;
        if (walk == HostWalk::span) helping = sizes_of(host).parts;
        if (walk == HostWalk::even_up) helping = average + (remainder > 0 ? 1 : 0);
        if (walk == HostWalk::even_down) {
          if (!ignores_slots) average = std::min(average, problem_.hosts[host].slots);
          helping = average;
        }
        remainder -= std::min(remainder, 1U);
        helping = std::min({helping, left_, room_at(*stop, ignores_slots)});
        problem_.change(loads_[host], program_, stop->ranks, stop->ranks + helping);
        stop->ranks += helping;
        left_ -= helping;
        if (left_ == 0) return;
      }
      std::erase_if(open, [&](const Stop* stop) { return room_at(*stop, ignores_slots) == 0; });
    }
  }

  const FitProblem& problem_;
  const std::vector<const Inventory*>& usable_;
  const PlacementRequest& request_;
  std::vector<Load> loads_;
  std::map<const Inventory*, Sizes> sizes_;
  size_t program_ = 0;  // the one that is being placed, which the rest is about
  std::vector<Stop> stops_;
  uint32_t left_ = 0;
};

}  // namespace

std::optional<std::vector<Portions>> walk_hosts(const FitProblem& problem,
                                                const std::vector<const Inventory*>& usable,
                                                const PlacementRequest& request) {
  Walk walk(problem, usable, request);
  std::vector<Portions> portions;
  for (size_t program = 0; program < problem.programs.size(); ++program) {
    auto placed = walk.place(program);
    if (!placed) return std::nullopt;
    portions.push_back(std::move(*placed));
  }
  return portions;
}

}  // namespace plaunch
