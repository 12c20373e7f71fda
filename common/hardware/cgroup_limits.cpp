#include "common/hardware/cgroup_limits.hpp"

#include <algorithm>
#include <limits>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

template <class Number>
void lower(std::optional<Number>& limit, uint64_t to) {
  limit = static_cast<Number>(std::min<uint64_t>(limit.value_or(std::numeric_limits<Number>::max()), to));
}

/// "max" and "-1", which mean no limit, are not numbers here.
void limit_memory(CgroupLimits& limits, std::string_view text) {
  if (const auto bytes = to_number<uint64_t>(trimmed(text))) lower(limits.memory, *bytes);
}

void limit_cpus(CgroupLimits& limits, std::string_view quota_and_period) {
  const auto fields = words(quota_and_period);
  if (fields.size() != 2) return;
  const uint64_t quota = to_number<uint64_t>(fields[0]).value_or(0);
  const uint64_t period = to_number<uint64_t>(fields[1]).value_or(0);
  if (quota > 0 && period > 0) lower(limits.cpus, (quota - 1) / period + 1);
}

}  // namespace

std::vector<Cgroup> own_cgroups(const std::string& root) {
  std::vector<Cgroup> groups;
  const std::string text = read_file(root + "/proc/self/cgroup").value_or("");
  // "0::/slurm/job_7" in version 2, and "4:cpu,cpuacct:/docker/1f0e" in version 1
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    groups.push_back(
        {std::string(fields[1]), std::string(line.substr(fields[0].size() + fields[1].size() + 2))});
  }
  return groups;
}

CgroupLimits read_cgroup_limits(const std::string& root) {
  CgroupLimits limits;
  for (const Cgroup& own : own_cgroups(root)) {
    const std::string_view controllers = own.controllers;
    const bool has_cpu = std::ranges::count(split(controllers, ','), "cpu") > 0;
    if (!controllers.empty() && controllers != "memory" && !has_cpu) continue;
    // In a container the lower folders may be missing, and the top one is then its own.
    for (std::string_view group = own.path;; group = group.substr(0, group.rfind('/'))) {
      const auto read = [&](std::string_view file) {
        return read_file(formatted("{}/sys/fs/cgroup/{}{}/{}", root, controllers, group, file)).value_or("");
      };
      if (controllers.empty()) {
        limit_memory(limits, read("memory.max"));
        limit_cpus(limits, read("cpu.max"));
      } else if (has_cpu) {
        limit_cpus(limits, read("cpu.cfs_quota_us") + read("cpu.cfs_period_us"));
      } else {
        limit_memory(limits, read("memory.limit_in_bytes"));
      }
      if (group.size() <= 1 || !contains(group, "/")) break;
    }
  }
  return limits;
}

}  // namespace plaunch
