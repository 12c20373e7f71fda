// Divides one host's cores among its ranks, in four passes:
//
// 1. Ranks that asked for a number of cores get that many of their own, near their GPU where they can.
// 2. The others are grouped by where they would like to be, the narrowest wish first. Each group divides what
//    is vacant there along NUMA lines or, with more ranks than cores, shares it.
// 3. Ranks that take spare cores divide those of their package that are near no GPU.
// 4. Ranks whose maximum is above their minimum borrow cores that are still vacant.

#include "launcher/placement/core_sharing.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace plaunch {
namespace {

/// `items` in `count` consecutive pieces that differ in size by at most one.
template <class Item>
std::vector<std::vector<Item>> cut_evenly(const std::vector<Item>& items, size_t count) {
  std::vector<std::vector<Item>> pieces;
  auto first = items.begin();
  for (size_t i = 0; i < count; ++i) {
    const auto end =
        first + static_cast<ptrdiff_t>(items.size() / count + (i < items.size() % count ? 1 : 0));
    pieces.emplace_back(std::exchange(first, end), end);
  }
  return pieces;
}

class Sharer {
 public:
  Sharer(const Inventory& inventory, const std::vector<CoreWish>& wishes)
      : inventory_(inventory),
        wishes_(wishes),
        everywhere_(inventory.cores.size()),
        owned_(inventory.cores.size()),
        shares_(wishes.size()) {
    std::iota(everywhere_.begin(), everywhere_.end(), 0);
  }

  std::vector<CoreSet> run() {
    std::vector<size_t> counted;
    std::map<std::pair<size_t, CoreSet>, std::vector<size_t>> by_home;  // the narrowest homes first
    for (size_t rank = 0; rank < wishes_.size(); ++rank) {
      if (wishes_[rank].count) {
        counted.push_back(rank);
      } else {
        by_home[{home_of(rank).size(), home_of(rank)}].push_back(rank);
      }
    }
    std::ranges::stable_sort(counted, {}, [&](size_t rank) { return wishes_[rank].home.empty(); });
    for (const size_t rank : counted) guarantee(rank);
    guaranteed_ = owned_;
    size_t waiting = wishes_.size() - counted.size();
    const bool is_crowded = waiting > vacant_in(everywhere_).size();
    // Those whose home has been given away come last, and take what the others leave.
    std::vector<std::pair<CoreSet, std::vector<size_t>>> groups;
    groups.reserve(by_home.size());
    for (const auto& [home, ranks] : by_home) groups.emplace_back(home.second, ranks);
    std::ranges::stable_sort(groups, {}, [&](const auto& group) { return vacant_in(group.first).empty(); });
    const bool some_roam = by_home.contains({everywhere_.size(), everywhere_});
    for (const auto& [home, ranks] : groups) {
      share_out(home, ranks, some_roam && home.size() < everywhere_.size() ? waiting : 0, is_crowded);
      waiting -= ranks.size();
    }
    share_spare_cores();
    std::vector<uint32_t> borrowers(owned_.size());
    for (const size_t rank : counted) borrow_vacant(rank, borrowers);
    for (CoreSet& share : shares_) std::ranges::sort(share);
    return std::move(shares_);
  }

 private:
  const CoreSet& home_of(size_t rank) const {
    return wishes_[rank].home.empty() ? everywhere_ : wishes_[rank].home;
  }

  CoreSet vacant_in(const CoreSet& cores) const {
    CoreSet vacant;
    std::ranges::copy_if(cores, std::back_inserter(vacant), [&](uint32_t core) { return !owned_[core]; });
    return vacant;
  }

  std::vector<CoreSet> by_numa(const CoreSet& cores) const {
    std::map<uint32_t, size_t> positions;
    std::vector<CoreSet> groups;
    for (const uint32_t core : cores) {
      const auto [position, is_new] = positions.try_emplace(inventory_.cores[core].numa, groups.size());
      if (is_new) groups.emplace_back();
      groups[position->second].push_back(core);
    }
    return groups;
  }

  int distance(uint32_t from, uint32_t to) const {
    const Core& a = inventory_.cores[from];
    const Core& b = inventory_.cores[to];
    return a.numa == b.numa ? 0 : a.package == b.package ? 1 : 2;
  }

  void give(size_t rank, CoreSet cores) {
    for (const uint32_t core : cores) owned_[core] = true;
    shares_[rank] = std::move(cores);
  }

  /// How much a GPU rank with no guarantee would miss each core: 1 near its GPU, 2 if it is its last there.
  std::vector<int> claims() const {
    std::vector<int> claims(owned_.size());
    for (const CoreWish& wish : wishes_) {
      if (!wish.must_be_home || wish.count) continue;
      const CoreSet vacant = vacant_in(wish.home);
      for (const uint32_t core : vacant) claims[core] = std::max(claims[core], 1);
      const auto last = std::ranges::find(vacant, 1, [&](uint32_t core) { return claims[core]; });
      if (last != vacant.end()) claims[*last] = 2;
    }
    return claims;
  }

  void guarantee(size_t rank) {
    const size_t wanted = wishes_[rank].count->guaranteed;
    const CoreSet& home = home_of(rank);
    CoreSet choice = vacant_in(everywhere_);
    if (choice.size() < wanted) return;
    const std::vector<int> claimed = claims();
    const auto cost = [&](uint32_t core) {
      return std::pair(std::ranges::binary_search(home, core) ? -1 : distance(home.front(), core),
                       claimed[core]);
    };
    std::ranges::stable_sort(choice, {}, cost);
    // Among the cores that cost no more than it must pay anyway, one NUMA node is best.
    const auto dearest = cost(choice[wanted - 1]);
    std::erase_if(choice, [&](uint32_t core) { return cost(core) > dearest; });
    for (CoreSet& node : dearest.first < 0 ? by_numa(choice) : std::vector<CoreSet>()) {
      if (node.size() < wanted) continue;
      choice = std::move(node);
      break;
    }
    choice.resize(wanted);
    give(rank, std::move(choice));
  }

  /// `rivals` is how many ranks, these included, still want a share if some of them may go anywhere.
  void share_out(const CoreSet& home, const std::vector<size_t>& ranks, size_t rivals, bool is_crowded) {
    CoreSet vacant = vacant_in(home);
    if (is_crowded || vacant.size() < ranks.size()) {
      // They share, but never a core that was guaranteed to another.
      const auto is_guaranteed = [&](uint32_t core) { return guaranteed_[core]; };
      for (const CoreSet& wider : {home, vacant_in(everywhere_), everywhere_}) {
        if (vacant.empty()) std::ranges::remove_copy_if(wider, std::back_inserter(vacant), is_guaranteed);
      }
      const bool must_keep_off = std::ranges::any_of(everywhere_, is_guaranteed);
      for (const size_t rank : ranks) {
        if (wishes_[rank].must_be_home || must_keep_off || !is_crowded) shares_[rank] = vacant;
      }
      return;
    }
    if (rivals > 0)
      vacant.resize(
          std::clamp(vacant_in(everywhere_).size() / rivals * ranks.size(), ranks.size(), vacant.size()));
    std::vector<CoreSet> pieces = divide(vacant, ranks.size());
    for (size_t i = 0; i < ranks.size(); ++i) give(ranks[i], std::move(pieces[i]));
  }

  /// No piece has part of one NUMA node and part of another.
  std::vector<CoreSet> divide(const CoreSet& cores, size_t count) const {
    const std::vector<CoreSet> nodes = by_numa(cores);
    std::vector<CoreSet> pieces;
    if (count < nodes.size()) {
      for (const auto& group : cut_evenly(nodes, count)) {
        pieces.emplace_back();
        for (const CoreSet& node : group) std::ranges::copy(node, std::back_inserter(pieces.back()));
      }
      return pieces;
    }
    std::vector<size_t> ranks_on(nodes.size(), 1);
    for (size_t placed = nodes.size(); placed < count; ++placed) {
      size_t roomiest = 0;
      for (size_t node = 1; node < nodes.size(); ++node) {
        if (nodes[node].size() * (ranks_on[roomiest] + 1) > nodes[roomiest].size() * (ranks_on[node] + 1))
          roomiest = node;
      }
      ++ranks_on[roomiest];
    }
    for (size_t node = 0; node < nodes.size(); ++node)
      std::ranges::move(cut_evenly(nodes[node], ranks_on[node]), std::back_inserter(pieces));
    return pieces;
  }

  void share_spare_cores() {
    std::map<uint32_t, std::vector<size_t>> takers;  // by package
    for (size_t rank = 0; rank < wishes_.size(); ++rank) {
      if (wishes_[rank].takes_spare_cores && !wishes_[rank].count && !shares_[rank].empty())
        takers[inventory_.cores[shares_[rank].front()].package].push_back(rank);
    }
    for (auto& entry : takers) {
      CoreSet spare = vacant_in(everywhere_);
      std::erase_if(spare, [&](uint32_t core) {
        return inventory_.cores[core].package != entry.first ||
               std::ranges::any_of(inventory_.gpus, [&](const Gpu& gpu) {
                 return std::ranges::binary_search(gpu.near_cores, core);
               });
      });
      std::vector<size_t>& ranks = entry.second;
      std::ranges::stable_sort(ranks, {}, [&](size_t rank) { return shares_[rank].front(); });
      const std::vector<CoreSet> pieces = cut_evenly(spare, ranks.size());
      for (size_t i = 0; i < ranks.size(); ++i)
        std::ranges::copy(pieces[i], std::back_inserter(shares_[ranks[i]]));
      for (const uint32_t core : spare) owned_[core] = true;
    }
  }

  void borrow_vacant(size_t rank, std::vector<uint32_t>& borrowers) {
    CoreSet& share = shares_[rank];
    if (share.empty() || share.size() == wishes_[rank].count->ceiling) return;
    CoreSet vacant = vacant_in(everywhere_);
    std::ranges::stable_sort(
        vacant, {}, [&](uint32_t core) { return std::pair(distance(share.front(), core), borrowers[core]); });
    vacant.resize(std::min<size_t>(vacant.size(), wishes_[rank].count->ceiling - share.size()));
    for (const uint32_t core : vacant) {
      share.push_back(core);
      ++borrowers[core];
    }
  }

  const Inventory& inventory_;
  const std::vector<CoreWish>& wishes_;
  CoreSet everywhere_;
  std::vector<bool> owned_;
  std::vector<bool> guaranteed_;
  std::vector<CoreSet> shares_;
};

}  // namespace

std::vector<CoreSet> share_cores(const Inventory& inventory, const std::vector<CoreWish>& wishes) {
  return Sharer(inventory, wishes).run();
}

}  // namespace plaunch
