#pragma once

#include <deque>
#include <functional>
#include <set>

#include "launcher/job/job_spec.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// Leave to start a rank or task in a seat.
struct SeatGrant {
  std::shared_ptr<const Binding> binding;  // null: the seat's own
};

/// Where each rank or queued task runs, and how it ended. A job that is no queue has a seat for every rank.
class Ledger {
 public:
  enum class State : uint8_t { waiting, running, ended, lost, never_started };

  /// The client protocol carries this, so add members only at the end.
  struct Entry {
    State state = State::waiting;
    Rank seat = 0;  // its place in the plan: its own number, unless it is a task
    uint32_t tries = 0;
    int32_t code = 0;
    int32_t signal = 0;
    Micros run_time{};
    uint64_t max_rss = 0;
    int32_t pid = 0;                          // known once it has ended
    std::shared_ptr<const Binding> moved_to;  // if it is not bound as its seat is

    const Binding& binding_in(const Plan& plan) const { return moved_to ? *moved_to : plan.binding_of(seat); }
  };

  Ledger() = default;
  Ledger(const Plan& plan, const QueueSpec* queue);

  /// Puts waiting tasks in those of the free seats that `lease` grants.
  std::vector<wire::Task> start_tasks(const std::function<std::optional<SeatGrant>(Rank seat)>& lease);
  /// Takes in the ranks that the plan has gained, as running.
  void add_spawned_ranks();
  /// Nothing of the job is left there, not even output.
  void forget(HostId host) { used_hosts_.erase(host); }
  /// False if it was not running.
  bool record(const wire::RankExit& exit);
  /// Puts a failed task back, if it has tries left.
  bool retry(Rank task);
  /// Takes the hosts' seats away. True if anything has run there, whose output may have gone with them.
  bool lose(const std::vector<HostId>& hosts);

  const std::vector<Entry>& entries() const { return entries_; }
  HostId host_of(Rank rank) const { return plan_->host_of(entries_.at(rank).seat); }
  size_t running() const { return running_; }
  size_t waiting() const { return waiting_.size(); }
  const std::deque<Rank>& free_seats() const { return free_seats_; }
  bool has_seats() const { return running_ > 0 || !free_seats_.empty(); }
  bool has_started_any() const { return !used_hosts_.empty(); }
  bool has_used(HostId host) const { return used_hosts_.contains(host); }
  /// Those of the waiting tasks that have failed before.
  std::vector<Rank> awaiting_retry() const;
  std::vector<HostId> busy_hosts() const;

 private:
  const Plan* plan_ = nullptr;
  const QueueSpec* queue_ = nullptr;
  std::vector<Entry> entries_;
  std::deque<Rank> waiting_;
  std::deque<Rank> free_seats_;
  std::map<HostId, size_t> used_hosts_;  // with how many run there now
  size_t running_ = 0;
};

}  // namespace plaunch
