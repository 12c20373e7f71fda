#pragma once

#include <chrono>
#include <optional>

namespace plaunch {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Millis = std::chrono::milliseconds;
using Micros = std::chrono::microseconds;
using namespace std::chrono_literals;

/// When a state machine next wants `on_time`; empty when it waits only for events.
using Deadline = std::optional<Instant>;

inline Deadline earliest(std::initializer_list<Deadline> deadlines) {
  Deadline soonest;
  for (const Deadline& each : deadlines) {
    if (each && (!soonest || *each < *soonest)) soonest = each;
  }
  return soonest;
}
inline bool has_passed(Deadline deadline, Instant now) { return deadline && *deadline <= now; }
inline double to_seconds(Clock::duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace plaunch
