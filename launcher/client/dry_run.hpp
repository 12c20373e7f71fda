#pragma once

#include "launcher/control/protocol.hpp"
#include "launcher/control/tree_spec.hpp"

namespace plaunch {

/// The tree that the daemons would build if none failed. Every host is taken to be `inventory`, with the GPU
/// masks that the job would bring there.
std::vector<protocol::HostView> assume_hosts(const TreeSpec& tree, const Inventory& inventory,
                                             const wire::JobDescription& job);

}  // namespace plaunch
