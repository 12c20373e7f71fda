#pragma once

#include "common/values/time.hpp"

namespace plaunch {

/// When one job's processes on a host are signalled, killed, and given up on. It does no I/O.
///
///   state        leaves on                                        for
///   running      a signal that ends the job; `end_leftovers`      terminating
///   terminating  the grace time, or SIGKILL                       killing
///
/// A sweep goes on beside these, looking again and again, until nothing is left or killing has failed.
class Termination {
 public:
  class Actions {
   public:
    virtual ~Actions() = default;
    /// To the ranks and all that they started.
    virtual void signal_all(int signal) = 0;
    /// SIGTERM to those of them that ignore `signal`.
    virtual void end_those_that_ignore(int signal) = 0;
  };

  /// What a sweep finds.
  enum class Found { nothing, leftovers, ranks };

  Termination(Actions& actions, Millis grace) : actions_(actions), grace_(grace) {}

  /// Sends the signal, and SIGKILL after the grace time.
  void terminate(int signal, Instant now);
  void begin_sweep(bool has_ranks, Instant now);
  /// For those that have had their time already, and so get less of a grace.
  void end_leftovers(Instant now);
  /// Returns when to look again; empty when the sweep is over.
  Deadline on_found(Found found, Instant now);
  void on_time(Instant now);

  bool has_begun() const { return has_begun_; }
  Deadline deadline() const { return kill_at_; }

 private:
  void kill_all(Instant now);

  Actions& actions_;
  Millis grace_;
  bool has_begun_ = false;
  int ending_signal_ = 0;  // until those that ignore it have had SIGTERM
  Deadline kill_at_;
  Deadline killed_at_;
  Instant sweep_began_;
};

}  // namespace plaunch
