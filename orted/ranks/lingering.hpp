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
    bool is_busy = false;   // on a CPU or a disk at this moment
    uint64_t progress = 0;  // grows as it computes or writes
    /// It has not made itself a daemon, so it works even while it waits, as for the network.
    bool is_the_ranks = false;
  };

  static constexpr Millis kIdleLimit = 200ms;

  /// `time_held`, here and below, is how long in all our reader has held the output up.
  Lingering(Millis grace, Clock::duration time_held, Instant now);

  /// False once they are to be ended.
  bool goes_on(const std::vector<Leftover>& leftovers, Clock::duration time_held, Instant now);
  /// The names of those whose work would be cut off now.
  Strings still_working() const;

 private:
  struct Seen {
    std::string name;
    uint64_t progress = 0;
    Deadline worked_at;
  };

  Millis limit_;
  Instant began_;
  Instant looked_at_;
  Instant worked_at_;
  Clock::duration time_held_;
  Clock::duration uncounted_{};
  std::map<pid_t, Seen> seen_;
};

/// Reads what Lingering asks of each process. `sessions` are the ranks'.
std::vector<Lingering::Leftover> as_leftovers(const std::vector<Descendant>& processes,
                                              const std::set<pid_t>& sessions);

}  // namespace plaunch
