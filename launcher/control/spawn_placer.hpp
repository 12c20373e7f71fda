#pragma once

#include "launcher/control/placer.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

/// Listed hosts that must be up or bad before a spawn can be placed.
struct HostsNeeded {
  std::vector<HostId> hosts;
};

struct SpawningJob {
  const protocol::Submit& request;
  const Placer& placer;
  const Job& job;
  std::vector<RunId> runs;          // that hold its leases
  const std::set<HostId>& shipped;  // the hosts that have its folder, if it ships one
};

/// Finds a spawned world its place among the job's hosts, now or never. It changes nothing.
std::variant<HostsNeeded, PoolPlan, Cause> place_spawn(const SpawnRequest& spawn, const SpawningJob& parent,
                                                       const Commons& commons);

}  // namespace plaunch
