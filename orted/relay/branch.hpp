#pragma once

#include "common/values/ids.hpp"

namespace plaunch {

/// Where a job goes on from a daemon: to a child or, with none, to the daemon's own ranks.
struct Branch {
  std::optional<HostId> child;

  bool operator==(const Branch&) const = default;
  /// Children come first, so that they hear before this host is busy with its own ranks.
  bool operator<(const Branch& other) const { return child && (!other.child || *child < *other.child); }
};

constexpr Branch kOwnRanks{};

}  // namespace plaunch
