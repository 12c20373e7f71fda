#pragma once

#include "launcher/placement/fit.hpp"

namespace plaunch {

/// A rank, before it has a node.
struct PlacedRank {
  uint32_t host = 0;
  uint32_t program = 0;
  uint32_t position = 0;  // among those of its host, in the order in which they were placed
};

/// Numbers the ranks as --rank-by says. `portions` is by program, and `usable` by host.
std::vector<PlacedRank> number_ranks(const std::vector<Portions>& portions,
                                     const std::vector<const Inventory*>& usable,
                                     const PlacementRequest& request);

}  // namespace plaunch
