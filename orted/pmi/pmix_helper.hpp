#pragma once

#include <functional>
#include <string_view>

namespace plaunch {

struct PmixLibrary;
namespace wire {
struct PmixSetup;
}

constexpr std::string_view kPmixServerNamespace = "plaunch-server";
/// Why the loader turns down a libpmix that the built-in one can stand in for.
constexpr std::string_view kNoNewerPmix = "it is no newer";

/// Runs libpmix's server for one job, talking to the daemon on stdin. In a process of its own, libpmix's
/// threads, globals and crashes stay out of the daemon. `open` gives the library, or throws Error.
int run_pmix_helper(const std::function<PmixLibrary(const wire::PmixSetup&)>& open);

/// The main function of `plaunch-orted --pmix`: the same, with the libpmix that the daemon is linked with.
int run_built_in_pmix_helper();

}  // namespace plaunch
