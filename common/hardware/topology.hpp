#pragma once

#include "common/values/inventory.hpp"

namespace plaunch {

/// A probe changes this variable unless it is set and empty, so a process with threads sets it first.
constexpr const char* kHwlocPluginsVariable = "HWLOC_PLUGINS_PATH";

/// This machine, within the CPUs and memory that this process may use. Devices cost time, so only on request.
Inventory probe_this_machine(bool with_devices);

/// The machine in an hwloc XML file. Throws Error if it is not one.
Inventory read_topology_file(const std::string& path);

}  // namespace plaunch
