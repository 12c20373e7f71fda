#pragma once

#include <map>
#include <set>
#include <vector>

#include "common/values/text.hpp"
#include "orted/process/descendants.hpp"

namespace plaunch {

/// How long the processes that an ended rank left are let be: while any of them works, up to the grace time.
/// They are judged together, since those of a pipeline wait for each other. It does no I/O.
class Lingering {
 public:
  struct Leftover {
    pid_t pid = 0;
    std::string name;
    bool is_busy = false;        // on a CPU or a disk at this moment
    uint64_t progress = 0;       // grows as it computes or writes
    bool is_in_session = false;  // of its rank: it has not made itself a daemon
  };

  static constexpr Millis kIdleLimit = 200ms;
  /// One that is still the rank's may be waiting on the network, or between two lines.
  static constexpr Millis kIdleLimitInSession = 4s;

  Lingering(Millis grace, Instant now);

  /// False once they are to be ended. `held_for` is how long our reader has taken no output.
  bool goes_on(const std::vector<Leftover>& leftovers, Clock::duration held_for, Instant now);
  /// The names of those whose work would be cut off now.
  Strings still_working() const;

 private:
  struct Seen {
    std::string name;
    uint64_t progress = 0;
    Deadline worked_at;
  };

  Millis limit_;
  Millis idle_limit_ = kIdleLimit;
  Instant began_;
  Instant looked_at_;
  Instant worked_at_;
  Clock::duration uncounted_{};
  std::map<pid_t, Seen> seen_;
};

/// Reads what Lingering asks of each process. `sessions` are the ranks'.
std::vector<Lingering::Leftover> as_leftovers(const std::vector<Descendant>& processes,
                                              const std::set<pid_t>& sessions);

}  // namespace plaunch
