#pragma once

#include "launcher/job/roster.hpp"

namespace plaunch {

/// Each rank's state, then the stacks with identical ones folded, the rarest first.
std::string describe_ranks(const std::vector<wire::Inspection>& inspections, const Roster& roster);

}  // namespace plaunch
