#pragma once

#include <map>
#include <set>

#include "launcher/job/facts.hpp"

namespace plaunch {

/// Keeps a host that fails every task from using up a queue. It does no I/O.
///
/// A host's streak is its failures since its last success. While that is longer than the shortest of any host
/// by its seats, and by at least three, it is held: it gets only one task now and then. So if all tasks fail
/// everywhere, all hosts go on. A held host is called rested once another's last task has succeeded.
class HostRests {
 public:
  static constexpr uint32_t kShortestStreak = 3;
  static constexpr Millis kFirstPause = 10s;
  static constexpr Millis kLongestPause = 10min;

  struct Verdict {
    HostRested rest;
    bool is_news = false;
    std::vector<Rank> tasks;  // whose failures were the host's, each named only once for one host
  };

  void add_seat(HostId host);
  void remove(HostId host);
  /// With `is_last_resort` only a rested host is refused, since nothing runs that could clear a held one.
  bool admits(HostId host, bool is_last_resort) const;
  /// Whether some other host would take a task.
  bool has_other_than(HostId host) const;
  void on_start(HostId host);
  void on_success(HostId host);
  /// `fault` is null for a host that only had other ranks of the task.
  void on_failure(HostId host, Rank task, const Fault* fault, Instant now);
  void on_time(Instant now);
  std::vector<Verdict> take_verdicts();
  Deadline deadline() const;

 private:
  struct Record {
    uint32_t seats = 0;
    uint32_t streak = 0;
    bool is_good = false;  // its last task succeeded
    bool is_rested = false;
    bool may_try_one = false;
    Millis pause = kFirstPause;
    Deadline try_at;
    std::optional<Fault> last_fault;
    std::vector<Rank> failed;
  };

  static uint32_t limit_of(const Record& host) { return std::max(kShortestStreak, host.seats); }
  bool is_held(const Record& host) const { return host.streak >= limit_of(host) + *streaks_.begin(); }
  void set_streak(HostId host, Record& record, uint32_t streak, bool is_good);

  std::map<HostId, Record> hosts_;
  std::multiset<uint32_t> streaks_;
  std::set<HostId> failing_;  // with a streak at their limit
  size_t good_ = 0;
  std::set<std::pair<HostId, Rank>> blamed_;
};

}  // namespace plaunch
