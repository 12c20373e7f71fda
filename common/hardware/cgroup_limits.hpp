#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace plaunch {

/// What a container or a batch system lets this process's cgroup use: the least on its way to the root.
struct CgroupLimits {
  std::optional<uint64_t> memory;
  std::optional<uint32_t> cpus;  // the quota of CPU time, rounded up
};

/// Both versions of cgroups are read. `root` is put before each path.
CgroupLimits read_cgroup_limits(const std::string& root = "");

}  // namespace plaunch
