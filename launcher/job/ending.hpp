#pragma once

#include <utility>

#include "common/values/time.hpp"

namespace plaunch {

/// The clocks that run once a job has been told to end: when to announce its failure, when its ranks are
/// overdue, and when a job that must end urgently stops waiting for anything.
class Ending {
 public:
  /// The failure message waits this long for the ranks' last output, so that it comes after it.
  static constexpr Millis kAnnounceDelay = 1s;
  /// Allowed beyond the grace time for killing, sweeping and reporting.
  static constexpr Millis kWindDown = 4s;

  explicit Ending(Millis grace) : grace_(grace) {}

  void on_ranks_told(Instant now) {
    announce_at_ = now + kAnnounceDelay;
    overdue_at_ = now + grace_ + kWindDown;
  }
  void on_ranks_gone() { overdue_at_.reset(); }
  /// `extra` is for what must happen before the ranks are told.
  void make_urgent(Instant now, Millis extra = 0ms) {
    leave_at_ = earliest({leave_at_, now + extra + grace_ + kWindDown});
  }
  void cut_short(Instant now) { leave_at_ = earliest({leave_at_, now + kWindDown / 2}); }
  /// The time for which the job was stopped does not count.
  void on_resumed(Instant now) {
    if (overdue_at_) overdue_at_ = now + grace_ + kWindDown;
    if (leave_at_) leave_at_ = now + grace_ + kWindDown;
  }

  /// These two are true once.
  bool announces(Instant now) { return take(announce_at_, now); }
  bool finds_ranks_overdue(Instant now) { return take(overdue_at_, now); }
  bool must_leave(Instant now) const { return has_passed(leave_at_, now); }
  bool is_urgent() const { return leave_at_.has_value(); }
  Deadline deadline() const { return earliest({announce_at_, overdue_at_, leave_at_}); }

 private:
  static bool take(Deadline& deadline, Instant now) {
    return has_passed(deadline, now) && std::exchange(deadline, std::nullopt);
  }

  Millis grace_;
  Deadline announce_at_;
  Deadline overdue_at_;
  Deadline leave_at_;
};

}  // namespace plaunch
