// Finds how many ranks of each program go on each host:
//
// 1. If all the programs need the same, they are placed greedily in the order written.
// 2. Otherwise, or if that fails, they are placed greedily with the most constrained first.
// 3. If that fails too, a bounded depth-first search tries each host's loads.
//
// A greedy pass fills the hosts in order, or deals one rank to each in turn, within their slots. It then
// deals the rest beyond the slots, where that is allowed.

#include "launcher/placement/fit.hpp"

#include <algorithm>
#include <numeric>
#include <queue>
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

uint32_t cores_occupied_by_one(const Demand& demand) { return demand.cpus ? demand.cpus->guaranteed : 1; }

class Greedy {
 public:
  explicit Greedy(const FitProblem& problem)
      : problem_(problem), loads_(problem.hosts.size()), own_(problem.hosts.size()) {}

  std::optional<std::vector<Portions>> run(const std::vector<size_t>& order) {
    std::vector<Portions> portions(order.size());
    for (size_t position = 0; position < order.size(); ++position) {
      program_ = order[position];
      if (position == 0 || !problem_.are_alike(program_, order[position - 1])) lines_.clear();
      left_ = *problem_.programs[program_].count;
      place(problem_.round_robin ? Pass::deal : Pass::fill);
      place(Pass::deal_beyond_slots);
      if (left_ > 0) return std::nullopt;
      std::ranges::sort(used_);
      for (const uint32_t host : std::exchange(used_, {}))
        portions[program_].push_back({host, std::exchange(own_[host], 0)});
    }
    for (size_t host = 0; host < loads_.size(); ++host) {
      if (!problem_.keeps_reserve(host, loads_[host])) return std::nullopt;
    }
    return portions;
  }

 private:
  enum class Pass : uint8_t { fill, deal, deal_beyond_slots };

  /// A host's turn in a pass. Its `fullness` may be out of date, but is never too high.
  struct Turn {
    int64_t fullness = 0;
    Portion limit;

    bool operator<(const Turn& other) const {
      return std::pair(fullness, limit.host) > std::pair(other.fullness, other.limit.host);
    }
  };
  /// It lasts from one program to the next that is like it, so that each does not look at every host again.
  using Line = std::priority_queue<Turn>;

  /// In dealing, a later program starts with the hosts that the earlier ones left emptiest.
  Turn turn_of(Portion limit, Pass pass) const {
    const int64_t ranks = pass == Pass::fill ? 0 : loads_[limit.host].ranks;
    return {ranks - (pass == Pass::deal_beyond_slots ? problem_.hosts[limit.host].slots : 0), limit};
  }

  Line& line_for(Pass pass) {
    const auto [line, is_new] = lines_.try_emplace(pass);
    if (!is_new) return line->second;
    for (const Portion limit : *problem_.limits[program_]) line->second.push(turn_of(limit, pass));
    return line->second;
  }

  uint32_t room(Portion limit, Pass pass) const {
    const Load& load = loads_[limit.host];
    const uint32_t slots = problem_.hosts[limit.host].slots;
    const uint32_t room = problem_.room(limit, program_, load, own_[limit.host]);
    return pass == Pass::deal_beyond_slots ? room : std::min(room, slots - std::min(slots, load.ranks));
  }

  void add(uint32_t host, uint32_t ranks) {
    if (own_[host] == 0) used_.push_back(host);
    problem_.change(loads_[host], program_, own_[host], own_[host] + ranks);
    own_[host] += ranks;
    left_ -= ranks;
  }

  void place(Pass pass) {
    if (left_ == 0) return;
    Line& line = line_for(pass);
    Portions seen;
    std::vector<Portion> open;  // each with its room
    while (open.size() < left_ && !line.empty()) {
      const Turn turn = line.top();
      line.pop();
      const Portion limit = turn.limit;
      if (const Turn now = turn_of(limit, pass); now.fullness != turn.fullness) {
        line.push(now);
        continue;
      }
      uint32_t more = std::min(room(limit, pass), left_);
      // A host with no room for a program's first rank has none for any that is like it.
      if (more > 0 || own_[limit.host] > 0) seen.push_back(limit);
      while (more > 0 && !problem_.keeps_reserve(limit.host, loads_[limit.host], program_, more)) --more;
      if (more > 0 && pass == Pass::fill) add(limit.host, more);
      if (more > 0 && pass != Pass::fill) open.push_back({limit.host, more});
    }
    while (left_ > 0 && !open.empty()) {
      for (size_t i = 0; i < open.size() && left_ > 0; ++i) {
        add(open[i].host, 1);
        --open[i].ranks;
      }
      std::erase_if(open, [](Portion portion) { return portion.ranks == 0; });
    }
    for (const Portion limit : seen) line.push(turn_of(limit, pass));
  }

  const FitProblem& problem_;
  std::vector<Load> loads_;
  std::map<Pass, Line> lines_;
  size_t program_ = 0;         // the one that is being placed, which the rest is about
  std::vector<uint32_t> own_;  // by host
  std::vector<uint32_t> used_;
  uint32_t left_ = 0;
};

/// Depth first over the hosts, trying each host's loads from the fullest down.
class Search {
 public:
  /// It keeps a cell for each pair of a host and a program.
  static constexpr size_t kMostCells = 8'000'000;

  Search(const FitProblem& problem, std::vector<size_t> order)
      : problem_(problem),
        order_(std::move(order)),
        width_(order_.size()),
        cells_((problem.hosts.size() + 1) * width_),
        loads_(problem.hosts.size()) {
    for (size_t program = 0; program < width_; ++program) {
      left_.push_back(*problem.programs[program].count);
      for (const Portion limit : *problem.limits[program]) cell(limit.host, program).limit = limit.ranks;
    }
    for (size_t host = problem.hosts.size(); host-- > 0;) {
      for (size_t program = 0; program < width_; ++program)
        cell(host, program).room_from = cell(host + 1, program).room_from + room(host, program);
    }
  }

  Fit run(uint64_t steps) {
    size_t host = 0;
    fill_from(host, 0);
    // A step's time and memory grow with the programs.
    for (steps /= std::max<size_t>(1, width_ / 8); steps > 0; --steps) {
      if (problem_.keeps_reserve(host, loads_[host])) {
        if (std::ranges::max(left_) == 0) return {Fit::Verdict::fits, portions()};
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
  struct Cell {
    uint32_t limit = 0;
    uint32_t ranks = 0;
    uint64_t room_from = 0;  // on this host and the later ones, with no other program
  };

  Cell& cell(size_t host, size_t program) { return cells_[host * width_ + program]; }

  uint32_t room(size_t host, size_t program) {
    const Cell& known = cell(host, program);
    return problem_.room({static_cast<uint32_t>(host), known.limit}, program, loads_[host], known.ranks);
  }

  void set(size_t host, size_t program, uint32_t count) {
    const uint32_t before = std::exchange(cell(host, program).ranks, count);
    problem_.change(loads_[host], program, before, count);
    left_[program] = left_[program] + before - count;
  }

  void fill_from(size_t host, size_t position) {
    for (; position < width_; ++position) {
      const size_t program = order_[position];
      set(host, program, std::min(left_[program], room(host, program)));
    }
  }

  /// False, with the host left empty, when all its loads have been tried.
  bool try_next_load(size_t host) {
    // Without a reserve, fewer of the last program never helps.
    if (problem_.reserve_per_core == 0) set(host, order_.back(), 0);
    for (size_t position = width_; position-- > 0;) {
      const size_t program = order_[position];
      if (cell(host, program).ranks == 0) continue;
      set(host, program, cell(host, program).ranks - 1);
      fill_from(host, position + 1);
      return true;
    }
    return false;
  }

  bool may_fit_from(size_t host) {
    for (size_t program = 0; program < width_; ++program) {
      if (left_[program] > cell(host, program).room_from) return false;
    }
    return !dead_ends_.contains({host, left_});
  }

  std::vector<Portions> portions() {
    std::vector<Portions> portions(width_);
    for (uint32_t host = 0; host < loads_.size(); ++host) {
      for (size_t program = 0; program < width_; ++program) {
        if (const uint32_t ranks = cell(host, program).ranks) portions[program].push_back({host, ranks});
      }
    }
    return portions;
  }

  const FitProblem& problem_;
  std::vector<size_t> order_;
  size_t width_;
  std::vector<Cell> cells_;
  std::vector<Load> loads_;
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
      dimensions{{Kind::gpus, "GPU"}, {Kind::cores, "core"}, {Kind::memory, "memory"}} {
  Portions anywhere;
  for (uint32_t host = 0; host < hosts.size(); ++host) anywhere.push_back({host, kMostRanks});
  limits.assign(programs.size(), std::make_shared<const Portions>(std::move(anywhere)));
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

void FitProblem::change(Load& load, size_t program, uint32_t before, uint32_t after) const {
  const Demand& demand = programs[program];
  // A fall wraps around twice, and comes out right.
  const uint64_t more = uint64_t{after} - before;
  load.ranks += after - before;
  load.occupied_cores += more * cores_occupied_by_one(demand);
  load.memory += more * (demand.memory ? demand.memory->guaranteed : 0);
  load.by_dimension.resize(dimensions.size());
  for (size_t i = 0; i < dimensions.size(); ++i)
    load.by_dimension[i] += dimensions[i].needed(demand, after) - dimensions[i].needed(demand, before);
}

uint32_t FitProblem::room(Portion limit, size_t program, const Load& load, uint32_t own) const {
  const Demand& demand = programs[program];
  uint32_t most = limit.ranks;
  for (size_t i = 0; i < dimensions.size() && most > 0; ++i) {
    const uint64_t available = dimensions[i].available(hosts[limit.host]);
    const uint64_t others = load.ranks == 0 ? 0 : load.by_dimension[i] - dimensions[i].needed(demand, own);
    most = std::min(most, dimensions[i].enough_for(demand, available - std::min(available, others)));
  }
  return most - std::min(most, own);
}

bool FitProblem::keeps_reserve(size_t host, const Load& load, size_t program, uint32_t more) const {
  if (reserve_per_core == 0 || load.ranks + more == 0) return true;
  const Demand& demand = programs[program];
  const uint64_t cores = hosts[host].cores;
  const uint64_t occupied = load.occupied_cores + uint64_t{more} * cores_occupied_by_one(demand);
  return load.memory + Dimension{Kind::memory}.needed(demand, more) +
             capped_product(cores - std::min(cores, occupied), reserve_per_core) <=
         hosts[host].memory;
}

uint32_t FitProblem::room_alone(Portion limit, size_t program) const {
  uint32_t most = room(limit, program, {}, 0);
  while (!keeps_reserve(limit.host, {}, program, most)) --most;
  return most;
}

std::vector<uint64_t> FitProblem::room_alone_in_all() const {
  std::vector<uint64_t> room(programs.size());
  for (size_t program = 0; program < programs.size(); ++program) {
    if (program > 0 && are_alike(program, program - 1)) {
      room[program] = room[program - 1];
    } else {
      for (const Portion limit : *limits[program]) room[program] += room_alone(limit, program);
    }
  }
  return room;
}

bool FitProblem::are_alike(size_t program, size_t other) const {
  return limits[program] == limits[other] && std::ranges::all_of(dimensions, [&](const Dimension& dimension) {
           return need_of_one(dimension, programs[program]) == need_of_one(dimension, programs[other]) &&
                  sharers(dimension, programs[program]) == sharers(dimension, programs[other]);
         });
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
    if (auto portions = Greedy(problem).run(order)) return {Fit::Verdict::fits, std::move(*portions)};
  }
  const std::vector<uint64_t> room = problem.room_alone_in_all();
  const auto slack = [&](size_t program) {
    return static_cast<double>(room[program]) / *problem.programs[program].count;
  };
  std::ranges::stable_sort(order, {}, slack);
  if (auto portions = Greedy(problem).run(order)) return {Fit::Verdict::fits, std::move(*portions)};
  if (problem.hosts.empty() || (order.size() == 1 && slack(0) < 1)) return {Fit::Verdict::cannot_fit};
  if (problem.hosts.size() * order.size() > Search::kMostCells) return {Fit::Verdict::found_none};
  return Search(problem, std::move(order)).run(search_steps);
}

}  // namespace plaunch
