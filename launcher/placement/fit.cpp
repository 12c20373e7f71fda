#include "launcher/placement/fit.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "common/values/parse.hpp"

namespace plaunch {

using Kind = Dimension::Kind;

namespace {

uint32_t count_of(const std::map<std::string, uint32_t>& resources, const std::string& name) {
  const auto found = resources.find(name);
  return found == resources.end() ? 0 : found->second;
}

uint64_t need_of_one(const Dimension& dimension, const Demand& demand) {
  switch (dimension.kind) {
    case Kind::slots: return 1;
    case Kind::cores: return demand.cpus ? demand.cpus->guaranteed : 0;
    case Kind::memory: return demand.memory ? demand.memory->guaranteed : 0;
    case Kind::gpus: return demand.gpus.value_or(0);
    case Kind::named: return count_of(demand.resources, dimension.name);
  }
  return 0;
}

uint64_t sharers(const Dimension& dimension, const Demand& demand) {
  return dimension.kind == Kind::gpus ? demand.ranks_per_gpu : 1;
}

uint64_t capped_product(uint64_t a, uint64_t b) {
  constexpr uint64_t kCap = uint64_t{1} << 60;
  return b != 0 && a > kCap / b ? kCap : a * b;
}

uint32_t total_of(Load load) { return std::accumulate(load.begin(), load.end(), 0U); }

class Greedy {
 public:
  explicit Greedy(const FitProblem& problem)
      : problem_(problem), counts_(problem.hosts.size() * problem.programs.size()) {}

  std::optional<std::vector<uint32_t>> run(const std::vector<size_t>& order) {
    for (const size_t program : order) {
      uint32_t left = *problem_.programs[program].count;
      if (problem_.round_robin) {
        deal(program, left, true);
      } else {
        fill(program, left);
      }
      deal(program, left, false);
      if (left > 0) return std::nullopt;
    }
    for (size_t host = 0; host < problem_.hosts.size(); ++host) {
      if (!problem_.keeps_reserve(host, load(host))) return std::nullopt;
    }
    return std::move(counts_);
  }

 private:
  std::span<uint32_t> load(size_t host) {
    return std::span(counts_).subspan(host * problem_.programs.size(), problem_.programs.size());
  }

  uint32_t room(size_t host, size_t program, bool within_slots, uint32_t wanted) {
    const std::span<uint32_t> ranks = load(host);
    const uint32_t slots = problem_.hosts[host].slots;
    uint32_t more = std::min(problem_.room(host, program, ranks), wanted);
    if (within_slots) more = std::min(more, slots - std::min(slots, total_of(ranks)));
    const uint32_t before = ranks[program];
    for (ranks[program] += more; more > 0 && !problem_.keeps_reserve(host, ranks); --more) --ranks[program];
    ranks[program] = before;
    return more;
  }

  void fill(size_t program, uint32_t& left) {
    for (size_t host = 0; host < problem_.hosts.size() && left > 0; ++host) {
      const uint32_t more = room(host, program, true, left);
      load(host)[program] += more;
      left -= more;
    }
  }

  void deal(size_t program, uint32_t& left, bool within_slots) {
    std::vector<std::pair<size_t, uint32_t>> open;
    for (size_t host = 0; host < problem_.hosts.size() && left > 0; ++host)
      open.emplace_back(host, room(host, program, within_slots, left));
    // A later program starts with the hosts that the earlier ones left emptiest.
    std::ranges::stable_sort(open, {}, [&](const auto& entry) {
      return int64_t{total_of(load(entry.first))} - (within_slots ? 0 : problem_.hosts[entry.first].slots);
    });
    while (left > 0) {
      std::erase_if(open, [](const auto& entry) { return entry.second == 0; });
      if (open.empty()) return;
      for (size_t i = 0; i < open.size() && left > 0; ++i, --left) {
        ++load(open[i].first)[program];
        --open[i].second;
      }
    }
  }

  const FitProblem& problem_;
  std::vector<uint32_t> counts_;
};

/// Depth first over the hosts, trying each host's loads from the fullest down.
class Search {
 public:
  Search(const FitProblem& problem, std::vector<size_t> order)
      : problem_(problem),
        order_(std::move(order)),
        width_(order_.size()),
        counts_(problem.hosts.size() * width_),
        room_from_((problem.hosts.size() + 1) * width_) {
    for (const Demand& program : problem.programs) left_.push_back(*program.count);
    const std::vector<uint32_t> nothing(width_);
    for (size_t host = problem.hosts.size(); host-- > 0;) {
      for (size_t program = 0; program < width_; ++program) {
        room_from_[host * width_ + program] =
            room_from_[(host + 1) * width_ + program] + problem.room(host, program, nothing);
      }
    }
  }

  Fit run(uint64_t steps) {
    size_t host = 0;
    fill_from(host, 0);
    for (; steps > 0; --steps) {
      if (problem_.keeps_reserve(host, load(host))) {
        if (total_of(left_) == 0) return {Fit::Verdict::fits, std::move(counts_)};
        if (may_fit_from(host + 1)) {
          fill_from(++host, 0);
          continue;
        }
      }
      while (!try_next_load(host)) {
        if (host == 0) return {Fit::Verdict::cannot_fit};
        dead_ends_.emplace(host--, left_);
      }
    }
    return {Fit::Verdict::found_none};
  }

 private:
  std::span<uint32_t> load(size_t host) { return std::span(counts_).subspan(host * width_, width_); }

  void set(size_t host, size_t program, uint32_t count) {
    left_[program] += std::exchange(load(host)[program], count);
    left_[program] -= count;
  }

  void fill_from(size_t host, size_t position) {
    for (; position < width_; ++position) {
      const size_t program = order_[position];
      set(host, program, std::min(left_[program], problem_.room(host, program, load(host))));
    }
  }

  /// False, with the host left empty, when all its loads have been tried.
  bool try_next_load(size_t host) {
    // Without a reserve, fewer of the last program never helps.
    if (problem_.reserve_per_core == 0) set(host, order_.back(), 0);
    for (size_t position = width_; position-- > 0;) {
      const size_t program = order_[position];
      if (load(host)[program] == 0) continue;
      set(host, program, load(host)[program] - 1);
      fill_from(host, position + 1);
      return true;
    }
    return false;
  }

  bool may_fit_from(size_t host) const {
    for (size_t program = 0; program < width_; ++program) {
      if (left_[program] > room_from_[host * width_ + program]) return false;
    }
    return !dead_ends_.contains({host, left_});
  }

  const FitProblem& problem_;
  std::vector<size_t> order_;
  size_t width_;
  std::vector<uint32_t> counts_;
  std::vector<uint64_t> room_from_;
  std::vector<uint32_t> left_;
  std::set<std::pair<size_t, std::vector<uint32_t>>> dead_ends_;
};

}  // namespace

uint64_t Dimension::available(const Capacity& capacity) const {
  switch (kind) {
    case Kind::slots: return capacity.most_ranks;
    case Kind::cores: return capacity.cores;
    case Kind::memory: return capacity.memory;
    case Kind::gpus: return capacity.gpus;
    case Kind::named: {
      const uint32_t declared = count_of(capacity.host->resources, name);
      return declared - std::min(declared, count_of(capacity.held_resources, name));
    }
  }
  return 0;
}

uint64_t Dimension::needed(const Demand& demand, uint64_t ranks) const {
  const uint64_t group = sharers(*this, demand);
  return capped_product((ranks + group - 1) / group, need_of_one(*this, demand));
}

uint32_t Dimension::enough_for(const Demand& demand, uint64_t amount) const {
  const uint64_t one = need_of_one(*this, demand);
  return one == 0 ? kMostRanks
                  : static_cast<uint32_t>(
                        std::min<uint64_t>(kMostRanks, capped_product(amount / one, sharers(*this, demand))));
}

std::string Dimension::text(uint64_t amount) const {
  if (kind == Kind::memory) return size_text(amount) + " of memory";
  return kind == Kind::named ? formatted("{} {}", amount, name) : counted(amount, name);
}

FitProblem::FitProblem(std::vector<Demand> demands, std::vector<Capacity> capacities, uint64_t reserve)
    : programs(std::move(demands)),
      hosts(std::move(capacities)),
      reserve_per_core(reserve),
      dimensions{{Kind::gpus, "GPU"}, {Kind::cores, "core"}, {Kind::memory, "memory"}},
      limits(programs.size(), std::vector<uint32_t>(hosts.size(), kMostRanks)) {
  std::set<std::string> names;
  for (const Demand& program : programs) {
    for (const auto& entry : program.resources) names.insert(entry.first);
  }
  for (const std::string& name : names) dimensions.push_back({Kind::named, name});
  dimensions.push_back({Kind::slots, "slot"});
  std::erase_if(dimensions, [&](const Dimension& dimension) {
    return std::ranges::none_of(programs,
                                [&](const Demand& program) { return need_of_one(dimension, program) > 0; });
  });
}

uint32_t FitProblem::room(size_t host, size_t program, Load load) const {
  uint32_t most = limits[program][host];
  for (const Dimension& dimension : dimensions) {
    uint64_t free = dimension.available(hosts[host]);
    for (size_t other = 0; other < programs.size(); ++other) {
      if (other != program) free -= std::min(free, dimension.needed(programs[other], load[other]));
    }
    most = std::min(most, dimension.enough_for(programs[program], free));
  }
  return most - std::min(most, load[program]);
}

uint64_t FitProblem::memory_with_reserve(size_t host, Load load) const {
  if (reserve_per_core == 0 || total_of(load) == 0) return 0;
  uint64_t memory = 0;
  uint64_t vacant = hosts[host].cores;
  for (size_t program = 0; program < programs.size(); ++program) {
    const Demand& demand = programs[program];
    memory += Dimension{Kind::memory}.needed(demand, load[program]);
    vacant -= std::min(vacant, uint64_t{load[program]} * (demand.cpus ? demand.cpus->guaranteed : 1));
  }
  return memory + capped_product(vacant, reserve_per_core);
}

uint32_t FitProblem::room_alone(size_t host, size_t program) const {
  std::vector<uint32_t> load(programs.size());
  for (load[program] = room(host, program, load); !keeps_reserve(host, load);) --load[program];
  return load[program];
}

Fit find_fit(const FitProblem& problem, uint64_t search_steps) {
  std::vector<size_t> order(problem.programs.size());
  std::iota(order.begin(), order.end(), 0);
  // As written, where that works: users expect the first program on the first hosts.
  const auto needs_the_same = [&](const Demand& program) {
    return std::ranges::all_of(problem.dimensions, [&](const Dimension& dimension) {
      return need_of_one(dimension, program) == need_of_one(dimension, problem.programs.front());
    });
  };
  if (std::ranges::all_of(problem.programs, needs_the_same)) {
    if (auto counts = Greedy(problem).run(order)) return {Fit::Verdict::fits, std::move(*counts)};
  }
  std::vector<double> slack(order.size());
  for (const size_t program : order) {
    for (size_t host = 0; host < problem.hosts.size(); ++host)
      slack[program] += problem.room_alone(host, program);
    slack[program] /= *problem.programs[program].count;
  }
  std::ranges::stable_sort(order, {}, [&](size_t program) { return slack[program]; });
  if (auto counts = Greedy(problem).run(order)) return {Fit::Verdict::fits, std::move(*counts)};
  if (problem.hosts.empty() || (order.size() == 1 && slack[0] < 1)) return {Fit::Verdict::cannot_fit};
  return Search(problem, std::move(order)).run(search_steps);
}

}  // namespace plaunch
