#pragma once

#include <functional>

#include "launcher/placement/claim.hpp"
#include "launcher/placement/fit.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// A host of a pool, as one job may use it.
struct PoolHost {
  HostId id{};
  const Machine* whole = nullptr;
  uint32_t slots = 0;     // the most that the job may take
  std::vector<Gpu> gpus;  // those that the job's masks leave it
  std::string gpu_mask;   // as NAME=VALUE, if one of those hides some
};

using HeldClaims = std::function<std::vector<const Claim*>(HostId)>;

struct PoolPlan {
  Plan plan;
  std::vector<Claim> claims;  // one for each node or, in a queue, for each seat
};

/// Something of which a job needs more than is free.
struct Shortage {
  Dimension dimension;
  uint64_t needed = 0;
  uint64_t free = 0;
};

/// A pure function: the plan on what the held claims leave. Throws an Error that says why if there is none.
PoolPlan plan_in_pool(const PlacementRequest& request, const std::vector<PoolHost>& hosts,
                      const HeldClaims& held, const std::string& source);

struct PlacedSeat {
  Claim claim;
  Binding binding;
};

/// Another place on its host for one seat of a queue, on what the held claims leave. A GPU that it must keep
/// may still be held.
std::optional<PlacedSeat> move_seat(const PlacedSeat& seat, PlacementRequest request, const PoolHost& host,
                                    const std::vector<const Claim*>& held);

/// What is short over all the hosts together, for a job whose programs have counts and that takes `slots`.
std::vector<Shortage> shortages_in_pool(const PlacementRequest& request, uint64_t slots,
                                        const std::vector<PoolHost>& hosts, const HeldClaims& held);

}  // namespace plaunch
