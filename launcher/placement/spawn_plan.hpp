#pragma once

#include "launcher/placement/pool_plan.hpp"

namespace plaunch {

/// A host as a job that spawns finds it.
struct SpawnHost {
  struct OwnRank {
    const Binding* binding = nullptr;
    const Demand* demand = nullptr;
  };

  PoolHost host;
  std::vector<OwnRank> own;
  std::vector<uint32_t> leased_slots;  // by this job
  std::vector<const Claim*> others;
};

/// A pure function: the plan for more ranks beside a job's own. Only slots and what was requested limit them,
/// and with `request.oversubscribe` the slots do not. Throws an Error that says why if there is none.
PoolPlan plan_spawn(const PlacementRequest& request, const std::vector<SpawnHost>& hosts,
                    const std::string& source);

}  // namespace plaunch
