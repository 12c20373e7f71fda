#pragma once

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// Each rank's hardware threads, as Intel MPI's launcher pins them. `threads` has been through
/// split_into_threads. Throws Error.
std::vector<CoreSet> pin_ranks(const Inventory& threads, size_t ranks, const Pinning& pinning);

}  // namespace plaunch
