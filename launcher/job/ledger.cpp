#include "launcher/job/ledger.hpp"

#include <algorithm>

namespace plaunch {

Ledger::Ledger(const Plan& plan, const QueueSpec* queue)
    : plan_(&plan), queue_(queue), entries_(queue != nullptr ? queue->tasks : plan.ranks.size()) {
  for (Rank seat = 0; seat < plan.ranks.size(); seat += seats_per_task()) free_seats_.push_back(seat);
  if (queue != nullptr) {
    for (const RankRange range : queue->done) {
      for (Rank task = range.first; task <= range.last && task < entries_.size(); ++task)
        entries_[task].state = State::skipped;
    }
  }
  for (Rank task = 0; task < entries_.size(); ++task) {
    if (entries_[task].state == State::waiting) untried_.push_back(task);
  }
  done_ = entries_.size() - untried_.size();
}

std::vector<HostId> Ledger::hosts_at(Rank seat) const {
  std::set<HostId> hosts;
  for (Rank next = seat; next < seat + seats_per_task(); ++next) hosts.insert(plan_->host_of(next));
  return {hosts.begin(), hosts.end()};
}

bool Ledger::touches(Rank seat, const std::set<HostId>& hosts) const {
  for (Rank next = seat; next < seat + seats_per_task(); ++next) {
    if (hosts.contains(plan_->host_of(next))) return true;
  }
  return false;
}

void Ledger::count_running(Rank seat, int change) {
  running_ += static_cast<size_t>(change);
  for (Rank next = seat; next < seat + seats_per_task(); ++next)
    used_hosts_[plan_->host_of(next)] += static_cast<size_t>(change);
}

std::deque<Rank>* Ledger::line_for(Rank seat, const std::function<bool(HostId)>& has_other_than) {
  if (!untried_.empty()) return &untried_;
  std::deque<Rank>* line = nullptr;
  for (auto& [host, tasks] : retries_) {
    if (!touches(seat, {host})) return &tasks;
    if (!has_other_than || !has_other_than(host)) line = &tasks;
  }
  return line;
}

std::vector<wire::Task> Ledger::start_tasks(const std::function<std::optional<SeatGrant>(Rank seat)>& lease,
                                            const std::function<bool(HostId)>& has_other_than) {
  std::vector<wire::Task> tasks;
  for (size_t left = free_seats_.size(); left > 0 && untried_.size() + retrying_ > 0; --left) {
    const Rank seat = free_seats_.front();
    free_seats_.pop_front();
    std::deque<Rank>* const line = line_for(seat, has_other_than);
    const std::optional<SeatGrant> grant = line != nullptr ? lease(seat) : std::nullopt;
    if (!grant) {
      free_seats_.push_back(seat);
      continue;
    }
    const Rank rank = line->front();
    line->pop_front();
    if (line != &untried_) {
      --retrying_;
      if (line->empty()) std::erase_if(retries_, [](const auto& entry) { return entry.second.empty(); });
    }
    entries_[rank] = {
        .state = State::running, .seat = seat, .tries = entries_[rank].tries + 1, .moved_to = grant->binding};
    count_running(seat, 1);
    wire::Task& task =
        tasks.emplace_back(wire::Task{plan_->host_of(seat), SeatId{plan_->ranks[seat].local_rank}, rank});
    if (queue_ != nullptr && !queue_->commands.empty()) task.arguments = {"-c", queue_->commands[rank]};
  }
  return tasks;
}

void Ledger::add_spawned_ranks() {
  for (auto rank = static_cast<Rank>(entries_.size()); rank < plan_->ranks.size(); ++rank) {
    entries_.push_back({.state = State::running, .seat = rank, .tries = 1});
    count_running(rank, 1);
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
  if (!exit.ended_by_plaunch && !exit.is_failure()) ++done_;
  count_running(entry.seat, -1);
  if (!is_closed(entry.seat)) free_seats_.push_back(entry.seat);
  return true;
}

void Ledger::put_back(Rank task, HostId failed_on) {
  retries_[failed_on].push_back(task);
  ++retrying_;
}

bool Ledger::retry(Rank task, HostId host) {
  const auto excused = excused_tries_.find(task);
  const uint32_t allowed = queue_->retries + (excused != excused_tries_.end() ? excused->second : 0);
  if (entries_[task].tries > allowed) {
    given_up_[task] = host;
    return false;
  }
  put_back(task, host);
  return true;
}

bool Ledger::excuse(Rank task) {
  ++excused_tries_[task];
  const auto failed = given_up_.extract(task);
  return failed && retry(task, failed.mapped());
}

void Ledger::run_again(Rank task, Instant time) {
  ++excused_tries_[task];
  deferred_.emplace(time, task);
}

void Ledger::on_time(Instant now) {
  while (has_passed(deadline(), now)) untried_.push_front(deferred_.extract(deferred_.begin()).mapped());
}

void Ledger::close(const std::vector<HostId>& hosts) {
  closed_.insert(hosts.begin(), hosts.end());
  std::erase_if(free_seats_, [this](Rank seat) { return is_closed(seat); });
}

bool Ledger::lose(const std::vector<HostId>& hosts, std::vector<Rank>* lost) {
  close(hosts);
  if (std::ranges::none_of(hosts, [&](HostId host) { return used_hosts_.contains(host); })) return false;
  const std::set<HostId> gone(hosts.begin(), hosts.end());
  for (Rank rank = 0; rank < entries_.size(); ++rank) {
    Entry& entry = entries_[rank];
    if (entry.state != State::running || !touches(entry.seat, gone)) continue;
    entry.state = State::lost;
    count_running(entry.seat, -1);
    if (lost != nullptr) lost->push_back(rank);
  }
  return true;
}

std::vector<Rank> Ledger::awaiting_retry() const {
  std::vector<Rank> tasks;
  for (const auto& entry : retries_) std::ranges::copy(entry.second, std::back_inserter(tasks));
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
