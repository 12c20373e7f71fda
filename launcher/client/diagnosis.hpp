#pragma once

#include "launcher/client/wording.hpp"

namespace plaunch {

/// Each rank's state, then the stacks with identical ones folded, the rarest first; or why there are none.
std::string describe_ranks(const Inspected& answer, const HostNames& names);

}  // namespace plaunch
