#pragma once

#include "launcher/hosts/host.hpp"

namespace plaunch {

/// Gives each host its granted amounts, from what `qstat -f` printed. False, with no change, if that does not
/// describe them all.
bool read_pbs_status(std::string_view status, Hosts& hosts);

}  // namespace plaunch
