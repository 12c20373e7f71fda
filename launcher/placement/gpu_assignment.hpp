#pragma once

#include "launcher/placement/binding.hpp"

namespace plaunch {

/// Gives each rank of one host its GPUs from the pool, and the variables that show them to it. Throws Error.
void assign_gpus(const std::vector<Gpu>& pool, const std::vector<uint32_t>& programs,
                 const PlacementRequest& request, std::vector<Binding>& bindings);

/// Sets the variables that show each of one host's processes its own GPUs, or those of them all.
void show_gpus(std::vector<Binding>& bindings, bool shows_all, bool are_ranks);

}  // namespace plaunch
