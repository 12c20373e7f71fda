#pragma once

#include "launcher/cli/dialect.hpp"

namespace plaunch {

/// Applies the environment's defaults and then the command line. Both throw Error for a bad value, and for
/// an option on the command line that does not suit its purpose; a default that does not suit it is skipped.
Options build_job_options(const std::vector<Segment>& segments, const Environment& environment);
Options build_pool_options(const Segment& segment, const Environment& environment);

bool asks_for_gpus(const Options& options);

}  // namespace plaunch
