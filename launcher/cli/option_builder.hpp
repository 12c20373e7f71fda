#pragma once

#include "launcher/cli/command_line.hpp"

namespace plaunch {

/// Applies the defaults of the environment and of files, and then the command line. Both throw Error for a
/// bad value, and for an option on the command line that does not suit its purpose; a default that does not
/// suit it is skipped.
Options build_job_options(const CommandLine& line, const Environment& environment);
Options build_pool_options(const CommandLine& line, const Environment& environment);

bool asks_for_gpus(const Options& options);

}  // namespace plaunch
