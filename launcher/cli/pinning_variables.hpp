#pragma once

#include "launcher/cli/options.hpp"

namespace plaunch {

/// Of a rank's environment, the variables that say how Intel MPI pins it.
Environment pinning_variables_in(const Environment& environment);
/// Empty if they turn pinning off. Throws Error.
std::optional<Pinning> parse_pinning(const Environment& variables);

}  // namespace plaunch
