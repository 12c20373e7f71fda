#include "common/hardware/cgroup_limits.hpp"

#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(CgroupLimits, AreTheLeastOnTheWayToTheRoot) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/job:7/step/task\n");
  root.write("sys/fs/cgroup/job:7/memory.max", "209715200\n");
  root.write("sys/fs/cgroup/job:7/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/job:7/step/memory.max", "419430400\n");
  root.write("sys/fs/cgroup/job:7/step/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/job:7/step/task/memory.max", "max\n");
  root.write("sys/fs/cgroup/other/memory.max", "1\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.memory, 200U << 20);
  EXPECT_EQ(limits.cpus, 3U);
}

TEST(CgroupLimits, OfAContainerAreAtTheTopInVersion1) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f0e\n3:memory:/docker/1f0e\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.memory, 1U << 30);
  EXPECT_EQ(limits.cpus, 1U);
}

TEST(CgroupLimits, AreNoneWhereNoneIsSet) {
  const ScratchFolder root;
  EXPECT_FALSE(read_cgroup_limits(root.path()).memory);
  root.write("proc/self/cgroup", "4:cpu:/\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_FALSE(read_cgroup_limits(root.path()).cpus);
}

}  // namespace
}  // namespace plaunch
