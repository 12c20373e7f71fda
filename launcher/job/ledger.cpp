#include "launcher/job/ledger.hpp"

#include <algorithm>

namespace plaunch {

Ledger::Ledger(const Plan& plan, const QueueSpec* queue)
    : plan_(&plan), queue_(queue), entries_(queue != nullptr ? queue->tasks : plan.ranks.size()) {
  for (Rank seat = 0; seat < plan.ranks.size(); ++seat) free_seats_.push_back(seat);
  for (Rank task = 0; task < entries_.size(); ++task) waiting_.push_back(task);
}

std::vector<wire::Task> Ledger::start_tasks(const std::function<std::optional<SeatGrant>(Rank seat)>& lease) {
  std::vector<wire::Task> tasks;
  for (size_t untried = free_seats_.size(); untried > 0 && !waiting_.empty(); --untried) {
    const Rank seat = free_seats_.front();
    free_seats_.pop_front();
    const std::optional<SeatGrant> grant = lease(seat);
    if (!grant) {
      free_seats_.push_back(seat);
      continue;
    }
    const Rank rank = waiting_.front();
    waiting_.pop_front();
    entries_[rank] = {
        .state = State::running, .seat = seat, .tries = entries_[rank].tries + 1, .moved_to = grant->binding};
    ++running_;
    ++used_hosts_[plan_->host_of(seat)];
    wire::Task& task =
        tasks.emplace_back(wire::Task{plan_->host_of(seat), SeatId{plan_->ranks[seat].local_rank}, rank});
    if (queue_ != nullptr && !queue_->commands.empty()) task.arguments = {"-c", queue_->commands[rank]};
  }
  return tasks;
}

void Ledger::add_spawned_ranks() {
  for (auto rank = static_cast<Rank>(entries_.size()); rank < plan_->ranks.size(); ++rank) {
    entries_.push_back({.state = State::running, .seat = rank, .tries = 1});
    ++running_;
    ++used_hosts_[plan_->host_of(rank)];
  }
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
           exit.max_rss,
           exit.pid,
           entry.moved_to};
  --running_;
  --used_hosts_[plan_->host_of(entry.seat)];
  free_seats_.push_back(entry.seat);
  return true;
}

bool Ledger::retry(Rank task) {
  if (entries_[task].tries > queue_->retries) return false;
  waiting_.push_back(task);
  return true;
}

bool Ledger::lose(const std::vector<HostId>& hosts) {
  const std::set<HostId> lost(hosts.begin(), hosts.end());
  std::erase_if(free_seats_, [&](Rank seat) { return lost.contains(plan_->host_of(seat)); });
  if (std::ranges::none_of(hosts, [&](HostId host) { return used_hosts_.contains(host); })) return false;
  for (Entry& entry : entries_) {
    if (entry.state != State::running || !lost.contains(plan_->host_of(entry.seat))) continue;
    entry.state = State::lost;
    --running_;
    --used_hosts_[plan_->host_of(entry.seat)];
  }
  return true;
}

std::vector<Rank> Ledger::awaiting_retry() const {
  std::vector<Rank> tasks;
  for (const Rank task : waiting_) {
    if (entries_[task].tries > 0) tasks.push_back(task);
  }
  return tasks;
}

std::vector<HostId> Ledger::busy_hosts() const {
  std::vector<HostId> hosts;
  for (const auto& [host, running] : used_hosts_) {
    if (running > 0) hosts.push_back(host);
  }
  return hosts;
}

}  // namespace plaunch
