#include "launcher/job/ledger.hpp"

#include <set>

namespace plaunch {

Ledger::Ledger(const Plan& plan, const QueueSpec* queue) : plan_(&plan), queue_(queue) {
  for (Rank seat = 0; seat < plan.ranks.size(); ++seat) {
    queue != nullptr ? free_seats_.push_back(seat) : entries_.push_back({State::running, seat, 1});
  }
  running_ = entries_.size();
  if (queue == nullptr) return;
  entries_.resize(queue->tasks);
  for (Rank task = 0; task < queue->tasks; ++task) waiting_.push_back(task);
}

std::optional<wire::RunTask> Ledger::next_task() {
  if (waiting_.empty() || free_seats_.empty()) return std::nullopt;
  const Rank task = waiting_.front();
  const Rank seat = free_seats_.front();
  waiting_.pop_front();
  free_seats_.pop_front();
  entries_[task] = {State::running, seat, entries_[task].tries + 1};
  ++running_;
  wire::RunTask message{plan_->host_of(seat), plan_->ranks[seat].local_rank, task};
  if (!queue_->commands.empty()) message.arguments = {"sh", "-c", queue_->commands[task]};
  return message;
}

bool Ledger::record(const wire::RankExit& exit) {
  Entry& entry = entries_.at(exit.rank);
  if (entry.state != State::running) return false;
  const bool was_spared = exit.never_started && exit.ended_by_plaunch;
  entry = {was_spared ? State::never_started : State::ended,
           entry.seat,
           entry.tries,
           exit.code,
           exit.signal,
           exit.run_time,
           exit.max_rss};
  --running_;
  if (queue_ != nullptr) free_seats_.push_back(entry.seat);
  return true;
}

bool Ledger::retry(Rank task) {
  if (entries_[task].tries > queue_->retries) return false;
  waiting_.push_back(task);
  return true;
}

void Ledger::lose(const std::vector<HostId>& hosts) {
  const std::set<HostId> lost(hosts.begin(), hosts.end());
  for (Entry& entry : entries_) {
    if (entry.state != State::running || !lost.contains(plan_->host_of(entry.seat))) continue;
    entry.state = State::lost;
    --running_;
  }
}

std::vector<Rank> Ledger::awaiting_retry() const {
  std::vector<Rank> tasks;
  for (const Rank task : waiting_) {
    if (entries_[task].tries > 0) tasks.push_back(task);
  }
  return tasks;
}

std::vector<HostId> Ledger::busy_hosts() const {
  std::set<HostId> hosts;
  for (const Entry& entry : entries_) {
    if (entry.state == State::running) hosts.insert(plan_->host_of(entry.seat));
  }
  return {hosts.begin(), hosts.end()};
}

}  // namespace plaunch
