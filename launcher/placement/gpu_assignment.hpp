#pragma once

#include "launcher/placement/binding.hpp"

namespace plaunch {

/// Gives each rank of one host its GPUs from the pool, and the variables that show them to it. Throws Error.
void assign_gpus(const std::vector<Gpu>& pool, const std::vector<uint32_t>& programs,
                 const PlacementRequest& request, std::vector<Binding>& bindings);

}  // namespace plaunch
