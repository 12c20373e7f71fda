#pragma once

#include "launcher/placement/binding.hpp"

namespace plaunch {

/// Each rank's hardware threads by another launcher's rule; none for a rank that stays unbound. `threads` has
/// been through split_into_threads. Throws Error if a binding that was asked for cannot be had.
std::vector<CoreSet> bind_by_rule(const Inventory& threads, const LocalRanks& ranks,
                                  const PlacementRequest& request);

/// The positions of the threads with these OS indexes. Throws Error if one may not be used.
CoreSet threads_numbered(const std::vector<uint32_t>& cpus, const Inventory& threads);

}  // namespace plaunch
