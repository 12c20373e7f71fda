#pragma once

// A rank's home is the part of its host that --map-by gives it. Ranking and binding both start from there.

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// A host as other launchers' rules see it: each of its cores is a hardware thread.
class Threads {
 public:
  Threads(const Inventory& usable, const PlacementRequest& request);

  const Inventory& inventory() const { return inventory_; }
  std::vector<CoreSet> parts(Level level) const;
  /// How many of what the request counts as cores these threads belong to.
  uint32_t cores_in(const CoreSet& threads) const;

 private:
  Inventory inventory_;
  bool counts_threads_;
};

bool intersect(const CoreSet& a, const CoreSet& b);

/// The position in `homes` of each rank's. `programs` is in the order in which the ranks were placed.
std::vector<uint32_t> choose_homes(const Threads& threads, const std::vector<CoreSet>& homes,
                                   const std::vector<uint32_t>& programs, const PlacementRequest& request);

/// How many ranks Open MPI 5 can bind on the host before it goes on to the next.
uint32_t room_to_bind(const Inventory& usable, const PlacementRequest& request);

}  // namespace plaunch
