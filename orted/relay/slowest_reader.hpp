#pragma once

#include <map>
#include <set>

#include "orted/relay/branch.hpp"

namespace plaunch {

/// How far the slowest of the branches that take a feed has come.
class SlowestReader {
 public:
  void add(Branch branch) {
    if (!positions_.contains(branch)) positions_[branch] = totals_.insert(0);
  }

  /// An empty total takes the branch out. True if `total()` has changed.
  bool update(Branch branch, std::optional<uint64_t> consumed) {
    const auto position = positions_.find(branch);
    if (position == positions_.end()) return false;
    const std::optional<uint64_t> before = total();
    totals_.erase(position->second);
    if (consumed) {
      position->second = totals_.insert(*consumed);
    } else {
      positions_.erase(position);
    }
    return total() != before;
  }

  /// Empty when no branch wants more.
  std::optional<uint64_t> total() const {
    return totals_.empty() ? std::nullopt : std::optional(*totals_.begin());
  }
  bool has(Branch branch) const { return positions_.contains(branch); }

 private:
  std::multiset<uint64_t> totals_;
  std::map<Branch, std::multiset<uint64_t>::iterator> positions_;
};

}  // namespace plaunch
