#pragma once

#include <deque>
#include <functional>
#include <set>

#include "launcher/job/job_spec.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// Permission to start a rank or task in a seat.
struct SeatGrant {
  std::shared_ptr<const Binding> binding;  // null: the seat's own
};

/// Where each rank or queued task runs, and how it ended. A job that is no queue has a seat for every rank. A
/// task of several ranks takes as many seats in a row, and is known by the first.
class Ledger {
 public:
  enum class State : uint8_t { waiting, running, ended, lost, never_started, skipped };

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

    bool has_seat() const { return state != State::waiting && state != State::skipped; }
    const Binding& binding_in(const Plan& plan) const { return moved_to ? *moved_to : plan.binding_of(seat); }
  };

  Ledger() = default;
  Ledger(const Plan& plan, const QueueSpec* queue);

  /// Puts waiting tasks in those of the free seats that `lease` grants. A task keeps off the host where it
  /// has just failed, if `has_other_than` that one.
  std::vector<wire::Task> start_tasks(const std::function<std::optional<SeatGrant>(Rank seat)>& lease,
                                      const std::function<bool(HostId)>& has_other_than = nullptr);
  /// Takes in the ranks that the plan has gained, as running.
  void add_spawned_ranks();
  /// Nothing of the job is left there, not even output.
  void forget(HostId host) { used_hosts_.erase(host); }
  /// False if it was not running.
  bool record(const wire::RankExit& exit);
  /// Puts a task that has failed on that host back, if it has tries left.
  bool retry(Rank task, HostId host);
  /// One of its tries does not count. True if that puts back a task that had none left.
  bool excuse(Rank task);
  /// Puts back, for that time, a task that plaunch has ended or lost. That try does not count.
  void run_again(Rank task, Instant time);
  void on_time(Instant now);
  /// No more tasks start there.
  void close(const std::vector<HostId>& hosts);
  /// Takes the hosts' seats away. True if anything has run there, whose output may have gone with them.
  bool lose(const std::vector<HostId>& hosts, std::vector<Rank>* lost = nullptr);

  const std::vector<Entry>& entries() const { return entries_; }
  HostId host_of(Rank rank) const { return plan_->host_of(entries_.at(rank).seat); }
  size_t running() const { return running_; }
  /// Each once.
  std::vector<HostId> hosts_at(Rank seat) const;
  size_t waiting() const { return untried_.size() + retrying_ + deferred_.size(); }
  Deadline deadline() const { return deferred_.empty() ? Deadline() : deferred_.begin()->first; }
  /// Empty unless it is a queue.
  std::optional<uint64_t> tasks_done() const {
    return queue_ != nullptr ? std::optional(done_) : std::nullopt;
  }
  const std::deque<Rank>& free_seats() const { return free_seats_; }
  bool has_seats() const { return running_ > 0 || !free_seats_.empty(); }
  bool is_closed(Rank seat) const { return touches(seat, closed_); }
  bool has_started_any() const { return !used_hosts_.empty(); }
  bool has_used(HostId host) const { return used_hosts_.contains(host); }
  /// Those of the waiting tasks that have failed before.
  std::vector<Rank> awaiting_retry() const;
  bool is_busy(HostId host) const { return has_used(host) && used_hosts_.at(host) > 0; }
  std::vector<HostId> busy_hosts() const;

 private:
  Rank seats_per_task() const { return queue_ != nullptr ? queue_->ranks_per_task.value_or(1) : 1; }
  bool touches(Rank seat, const std::set<HostId>& hosts) const;
  void count_running(Rank seat, int change);
  /// The tasks whose turn it is in that seat. Null if none may take it.
  std::deque<Rank>* line_for(Rank seat, const std::function<bool(HostId)>& has_other_than);
  void put_back(Rank task, HostId failed_on);

  const Plan* plan_ = nullptr;
  const QueueSpec* queue_ = nullptr;
  std::vector<Entry> entries_;
  std::deque<Rank> untried_;
  std::map<HostId, std::deque<Rank>> retries_;  // by the host where they last failed
  size_t retrying_ = 0;
  std::multimap<Instant, Rank> deferred_;
  std::map<Rank, HostId> given_up_;
  std::map<Rank, uint32_t> excused_tries_;
  std::set<HostId> closed_;
  std::deque<Rank> free_seats_;
  std::map<HostId, size_t> used_hosts_;  // with how many run there now
  size_t running_ = 0;
  uint64_t done_ = 0;
};

}  // namespace plaunch
