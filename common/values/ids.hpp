#pragma once

// Each id is a type of its own. It converts to an index, but a number or another id never converts to it.

#include <cstdint>
#include <optional>

namespace plaunch {

/// A host's position in its tree's list of hosts.
enum HostId : uint32_t {};
/// A seat's position among those that one job has on one host.
enum SeatId : uint32_t {};
/// One run of a job on a tree. A restart is a new run.
enum RunId : uint64_t {};

// From version 10, fmt prints an enum only by these.
constexpr uint32_t format_as(HostId id) { return id; }
constexpr uint32_t format_as(SeatId id) { return id; }
constexpr uint64_t format_as(RunId id) { return id; }

using Rank = uint32_t;

/// A daemon, named by its host. Empty is the head daemon, whose machine need not be one of the hosts.
using DaemonId = std::optional<HostId>;

constexpr HostId host_at(uint64_t position) { return static_cast<HostId>(position); }

}  // namespace plaunch
