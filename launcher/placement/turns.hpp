#pragma once

#include <functional>

#include "launcher/placement/ranking.hpp"

namespace plaunch {

/// A host's position in the problem, if it is on offer.
using PositionOf = std::function<std::optional<uint32_t>(HostId)>;

/// Deals the ranks through the request's turns, and round again. A program with no count gets one whole
/// round. Throws Error.
std::vector<PlacedRank> deal_in_turns(const FitProblem& problem, const PlacementRequest& request,
                                      const PositionOf& position_of);

/// The hosts that those turns may reach, whatever they turn out to have.
std::vector<HostId> hosts_in_turns(const PlacementRequest& request);

}  // namespace plaunch
