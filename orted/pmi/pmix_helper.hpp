#pragma once

#include <string_view>

namespace plaunch {

constexpr std::string_view kPmixServerNamespace = "plaunch-server";

/// The main function of `plaunch-orted --pmix`: runs libpmix's server for one job, talking to the daemon
/// on stdin. In a process of its own, libpmix's threads, globals and crashes stay out of the daemon.
int run_pmix_helper();

}  // namespace plaunch
