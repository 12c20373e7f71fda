#pragma once

#include "launcher/client/wording.hpp"

namespace plaunch {

/// Each rank's state, then the stacks with identical ones folded, the rarest first; or why there are none.
std::string describe_ranks(const Inspected& answer, const HostNames& names);
/// Each running rank's host and PID.
std::string describe_processes(const Inspected& answer, const HostNames& names);
/// Empty if no rank has started.
std::string describe_exit_codes(const std::vector<Ledger::Entry>& ranks);

}  // namespace plaunch
