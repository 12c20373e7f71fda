// Intel MPI gives each rank a domain, which is a run of parts of one level. The order says which runs:
//
// - compact: one after the other, and round again if there are more ranks than domains.
// - bunch: the ranks are divided among the packages, and sometimes their NUMA nodes, and are compact in each.
// - spread: the ranks are divided at every level down to the domains'.
// - scatter: as spread, but neighbouring ranks are on different packages.

#include "launcher/placement/pinning.hpp"

#include <algorithm>
#include <array>

#include "common/values/arithmetic.hpp"
#include "common/values/error.hpp"
#include "launcher/placement/bind_rules.hpp"

namespace plaunch {
namespace {

constexpr std::array kLevels{Level::package, Level::numa,       Level::l3cache,
                             Level::l2cache, Level::whole_core, Level::hwthread};

/// Positions among the parts of the domains' level.
using Domain = std::vector<size_t>;

/// The first shares get the remainder.
size_t share_of(size_t total, size_t shares, size_t which) {
  return total / shares + (which < total % shares ? 1 : 0);
}

class Pinner {
 public:
  Pinner(const Inventory& threads, size_t ranks, const Pinning& pinning)
      : threads_(threads), ranks_(ranks), order_(pinning.order), size_(pinning.size) {
    const auto* enough =
        std::ranges::find_if(kLevels, [&](Level level) { return parts_of(threads, level).size() >= ranks; });
    level_ = pinning.level.value_or(enough != kLevels.end() ? *enough : Level::whole_core);
    if (pinning.level == Level::hwthread && pinning.takes_first_threads) level_ = Level::whole_core;
    parts_ = parts_of(threads, level_);
    if (ranks > parts_.size()) size_ = size_.value_or(1);
  }

  std::vector<CoreSet> run() {
    const CoreSet host = parts_of(threads_, Level::host).front();
    if (order_ == Pinning::Order::compact || ranks_ * size_.value_or(1) > parts_.size() ||
        level_ == Level::host || level_ == Level::package) {
      pack(host, ranks_);
    } else if (order_ == Pinning::Order::bunch) {
      bunch(host);
    } else {
      spread(host, ranks_, 0);
      for (Domain& domain : domains_)
        domain.resize(std::min<size_t>(domain.size(), size_.value_or(UINT32_MAX)));
      if (order_ == Pinning::Order::scatter && ranks_ < parts_.size()) alternate_packages();
    }
    std::vector<CoreSet> sets;
    for (const Domain& domain : domains_) {
      CoreSet& set = sets.emplace_back();
      for (const size_t part : domain) std::ranges::copy(parts_[part], std::back_inserter(set));
      std::ranges::sort(set);
      set.erase(std::unique(set.begin(), set.end()), set.end());
    }
    return sets;
  }

 private:
  Domain parts_in(const CoreSet& area) const {
    Domain inside;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (std::ranges::find_first_of(parts_[part], area) != parts_[part].end()) inside.push_back(part);
    }
    return inside;
  }

  /// The pieces that the parts of `level` cut `area` into.
  std::vector<CoreSet> divide(const CoreSet& area, Level level) const {
    std::vector<CoreSet> pieces;
    for (const CoreSet& part : parts_of(threads_, level)) {
      CoreSet piece;
      std::ranges::set_intersection(part, area, std::back_inserter(piece));
      if (!piece.empty()) pieces.push_back(std::move(piece));
    }
    return pieces;
  }

  void pack(const CoreSet& area, size_t ranks) {
    const Domain inside = parts_in(area);
    size_t next = 0;
    for (size_t rank = 0; rank < ranks; ++rank) {
      const size_t length = size_ ? *size_ : std::max<size_t>(1, share_of(inside.size(), ranks, rank));
      Domain& domain = domains_.emplace_back();
      for (size_t step = 0; step < std::min(length, inside.size()); ++step)
        domain.push_back(inside[(next + step) % inside.size()]);
      next += length;
    }
  }

  void bunch(const CoreSet& host) {
    const std::vector<CoreSet> packages = divide(host, Level::package);
    const size_t nodes = divide(host, Level::numa).size();
    const bool by_numa = level_ != Level::numa && nodes > packages.size() &&
                         (ranks_ % nodes == 0 || ranks_ > parts_.size() / packages.size());
    for (size_t package = 0; package < packages.size(); ++package) {
      const size_t ranks = share_of(ranks_, packages.size(), package);
      const std::vector<CoreSet> areas = divide(packages[package], by_numa ? Level::numa : Level::package);
      for (size_t area = 0; area < areas.size(); ++area)
        pack(areas[area], share_of(ranks, areas.size(), area));
    }
  }

  /// Each piece gets ranks in proportion to its threads. One that gets none goes to the rank before.
  void spread(const CoreSet& area, size_t ranks, size_t depth) {
    if (ranks == 1 || (depth > 0 && kLevels.at(depth - 1) == level_)) {
      domains_.insert(domains_.end(), ranks, parts_in(area));
      return;
    }
    size_t before = 0;
    for (const CoreSet& piece : divide(area, kLevels.at(depth))) {
      const size_t share =
          divide_up((before + piece.size()) * ranks, area.size()) - divide_up(before * ranks, area.size());
      before += piece.size();
      if (share > 0) spread(piece, share, depth + 1);
      if (share == 0) std::ranges::copy(parts_in(piece), std::back_inserter(domains_.back()));
    }
  }

  void alternate_packages() {
    std::map<uint32_t, size_t> seen;  // by package
    std::multimap<size_t, Domain> by_round;
    for (Domain& domain : domains_) {
      const uint32_t package = threads_.cores[parts_[domain.front()].front()].package;
      by_round.emplace(seen[package]++, std::move(domain));
    }
    domains_.clear();
    for (auto& entry : by_round) domains_.push_back(std::move(entry.second));
  }

  const Inventory& threads_;
  size_t ranks_;
  Pinning::Order order_;
  std::optional<uint32_t> size_;
  Level level_ = Level::host;
  std::vector<CoreSet> parts_;
  std::vector<Domain> domains_;
};

}  // namespace

std::vector<CoreSet> pin_ranks(const Inventory& threads, size_t ranks, const Pinning& pinning) {
  if (!pinning.domains.empty()) {
    std::vector<CoreSet> sets(ranks);
    for (size_t rank = 0; rank < ranks; ++rank)
      sets[rank] = threads_numbered(pinning.domains[rank % pinning.domains.size()], threads);
    return sets;
  }
  CoreSet kept;
  for (uint32_t thread = 0; thread < threads.cores.size(); ++thread) {
    if (std::ranges::count(pinning.excluded, threads.cores[thread].cpus.front()) == 0) kept.push_back(thread);
  }
  if (kept.empty()) throw Error("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST leaves no CPU");
  Inventory allowed = threads;
  keep_cores(allowed, kept);
  std::vector<CoreSet> sets = Pinner(allowed, ranks, pinning).run();
  const auto are_siblings = [&](uint32_t a, uint32_t b) {
    return allowed.cores[a].thread_of == allowed.cores[b].thread_of;
  };
  for (CoreSet& set : sets) {
    if (pinning.takes_first_threads) set.erase(std::unique(set.begin(), set.end(), are_siblings), set.end());
    for (uint32_t& thread : set) thread = kept[thread];
  }
  return sets;
}

}  // namespace plaunch
