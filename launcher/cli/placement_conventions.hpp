#pragma once

#include "launcher/cli/options.hpp"

namespace plaunch {

/// Gives the request the dialect's rules, and its defaults for mapping, ranking and binding. Throws Error.
void apply_placement_conventions(Options& options, const Environment& environment);

}  // namespace plaunch
