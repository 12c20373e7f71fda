#pragma once

#include <deque>

#include "launcher/job/job_spec.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// Where each rank or queued task runs, and how it ended.
class Ledger {
 public:
  enum class State : uint8_t { waiting, running, ended, lost, never_started };

  struct Entry {
    State state = State::waiting;
    Rank seat = 0;  // its place in the plan: its own number, unless it is a task
    uint32_t tries = 0;
    int32_t code = 0;
    int32_t signal = 0;
    Micros run_time{};
    uint64_t max_rss = 0;
  };

  Ledger() = default;
  /// Ranks count as running from here on; tasks wait for `next_task`.
  Ledger(const Plan& plan, const QueueSpec* queue);

  /// A waiting task in a free seat, if there are both.
  std::optional<wire::RunTask> next_task();
  /// False if it was not running.
  bool record(const wire::RankExit& exit);
  /// Puts a failed task back, if it has tries left.
  bool retry(Rank task);
  void lose(const std::vector<HostId>& hosts);

  const std::vector<Entry>& entries() const { return entries_; }
  HostId host_of(Rank rank) const { return plan_->host_of(entries_.at(rank).seat); }
  size_t running() const { return running_; }
  size_t waiting() const { return waiting_.size(); }
  /// Those of the waiting tasks that have failed before.
  std::vector<Rank> awaiting_retry() const;
  std::vector<HostId> busy_hosts() const;

 private:
  const Plan* plan_ = nullptr;
  const QueueSpec* queue_ = nullptr;
  std::vector<Entry> entries_;
  std::deque<Rank> waiting_;
  std::deque<Rank> free_seats_;
  size_t running_ = 0;
};

}  // namespace plaunch
