#pragma once

#include "launcher/placement/fit.hpp"

namespace plaunch {

/// How many ranks of each program go on each host by the request's HostWalk, or nothing if that leaves some
/// over. `usable` is by host.
std::optional<std::vector<Portions>> walk_hosts(const FitProblem& problem,
                                                const std::vector<const Inventory*>& usable,
                                                const PlacementRequest& request);

}  // namespace plaunch
