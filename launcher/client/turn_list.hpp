#pragma once

#include <functional>

#include "launcher/cli/options.hpp"
#include "launcher/hosts/host.hpp"

namespace plaunch {

/// Where a list of hosts came from, which bears on how Intel MPI reads it.
enum class ListKind : uint8_t { option, file, allocation };

/// The job's host that a mention means, unless that was left out.
using HostOf = std::function<std::optional<HostId>(const Host&)>;

/// The turns that a list of hosts stands for.
std::vector<Turn> turns_of(const Hosts& mentions, ListKind kind, const TurnRules& rules,
                           const HostOf& host_of);

/// Settles which programs keep turns of their own, once each has those of its -H.
void share_turns(PlacementRequest& request);

}  // namespace plaunch
