#pragma once

#include "launcher/placement/ranking.hpp"

namespace plaunch {

/// The ranks of an earlier run, each on the host that it had unless that is gone or suspect. Empty if they do
/// not fit so. `hosts` names the problem's hosts.
std::optional<std::vector<PlacedRank>> keep_ranks(const FitProblem& problem, const std::vector<HostId>& hosts,
                                                  const EarlierRun& earlier);

}  // namespace plaunch
