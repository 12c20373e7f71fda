#pragma once

#include "launcher/job/roster.hpp"

namespace plaunch {

/// Marks every awaited host ready, in the tree that the daemons would build if none failed.
void assume_ready(Roster& roster, const std::vector<Route>& routes, uint32_t radix);

/// Takes every ready host to be `inventory`, with the GPU masks that the job would bring there.
std::vector<Survey> assume_surveys(const Roster& roster, const Inventory& inventory,
                                   const wire::Prepare& job);

}  // namespace plaunch
