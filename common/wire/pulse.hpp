#pragma once

#include <algorithm>

#include "common/values/time.hpp"

namespace plaunch::wire {

/// Paces heartbeats. Silence is counted in beats and not in time, so that a process that was itself
/// stopped or suspended does not blame its peers when it wakes.
class Pulse {
 public:
  static constexpr int kBeatsPerTimeout = 8;

  void start(Millis timeout, Instant now) {
    interval_ = std::max(timeout / kBeatsPerTimeout, 1ms);
    next_ = now + interval_;
  }
  void stop() { next_.reset(); }
  Deadline deadline() const { return next_; }

  bool beats(Instant now) {
    if (!has_passed(next_, now)) return false;
    next_ = now + interval_;
    return true;
  }

 private:
  Millis interval_{};
  Deadline next_;
};

/// How long one peer has said nothing.
class Silence {
 public:
  void heard() { beats_ = 0; }
  /// Counts a beat; true once the time-out has passed.
  bool too_long_after_beat() { return was_too_long_ = ++beats_ > Pulse::kBeatsPerTimeout; }
  bool was_too_long() const { return was_too_long_; }

  /// How long the peer may go on, unaware, once we give the link up. If it has missed a heartbeat we take it
  /// to be cut off, and it must then count out its own time-out, which may be two beats behind ours.
  Millis peer_unaware_for(Millis timeout) const {
    if (beats_ < 2) return 0ms;
    return timeout * std::max(Pulse::kBeatsPerTimeout + 1 - beats_ + 2, 0) / Pulse::kBeatsPerTimeout;
  }

 private:
  int beats_ = 0;
  bool was_too_long_ = false;
};

}  // namespace plaunch::wire
