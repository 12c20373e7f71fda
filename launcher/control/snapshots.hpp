#pragma once

// The controller's state as its clients are shown it.

#include "launcher/control/placer.hpp"

namespace plaunch {

/// The job's hosts as they are now.
std::vector<protocol::HostView> view_hosts(const Commons& commons, const protocol::Submit& job);

/// Each host's state and free room.
std::vector<protocol::PoolHostStatus> view_pool(const Commons& commons);

}  // namespace plaunch
