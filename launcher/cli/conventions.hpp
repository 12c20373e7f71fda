#pragma once

#include "launcher/cli/options.hpp"

namespace plaunch {

/// Fills in what the line left open, as its dialect's launcher would. What reaches placement is only data.
/// Throws Error.
void apply_conventions(Options& options, const Environment& environment);

}  // namespace plaunch
