#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plaunch {

/// This process's place in one hierarchy of cgroups.
struct Cgroup {
  std::string controllers;  // as in "cpu,cpuacct"; empty in version 2
  std::string path;
};

/// `root` is put before /proc.
std::vector<Cgroup> own_cgroups(const std::string& root = "");

/// What a container or a batch system lets this process's cgroup use: the least on its way to the root.
struct CgroupLimits {
  std::optional<uint64_t> memory;
  std::optional<uint32_t> cpus;  // the quota of CPU time, rounded up
};

/// Both versions of cgroups are read. `root` is put before each path.
CgroupLimits read_cgroup_limits(const std::string& root = "");

}  // namespace plaunch
