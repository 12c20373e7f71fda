#pragma once

#include <map>
#include <vector>

#include "common/sys/blocking.hpp"

namespace plaunch {

/// Judges how long plaunch's threads have been blocked. It does no I/O, and is to be asked at each interval.
class Patience {
 public:
  static constexpr Millis kInterval = 200ms;
  /// What is left of any limit once the user or --timeout has asked for the end.
  static constexpr Millis kUrgentLimit = 2s;
  /// How many launch time-outs a wait may last in mid-job.
  static constexpr int kMidJobFactor = 20;

  struct Verdict {
    Blocking::Wait wait;
    Millis limit;
    bool is_overdue = false;  // else it is only worth telling

    /// "got no answer from PATH within 30 s".
    std::string text() const;
  };

  explicit Patience(Millis launch_timeout) : launch_timeout_(launch_timeout) {}

  /// Each wait gets each verdict once.
  std::vector<Verdict> judge(const std::vector<Blocking::Wait>& waits, bool is_urgent, Instant now);

 private:
  struct Watch {
    Instant since;
    Clock::duration waited{};
    bool was_told = false;
    bool was_overdue = false;
  };

  Millis launch_timeout_;
  Instant judged_at_;
  std::map<std::thread::id, Watch> watches_;
};

}  // namespace plaunch
