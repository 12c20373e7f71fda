// The part of Job that starts ranks and tasks in their seats, and keeps a queue going through failures.

#include "common/values/error.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {
namespace {

using namespace wire;

// Each task's world has credit of its own, so only this bounds what waits for a slow reader.
constexpr uint64_t kMostUnwritten = uint64_t{8} * kLocalWindow;

}  // namespace

void Job::start_tasks(Instant now) {
  const bool has_worlds = spec_.queue && spec_.queue->ranks_per_task;
  if (!is_running() || (has_worlds && (is_stopped_ || output_.unwritten() > kMostUnwritten))) return;
  const auto lease = [this](Rank seat, bool is_last_resort) -> std::optional<SeatGrant> {
    if (!spec_.queue) return actions_.lease_seat(seat);
    const std::vector<HostId> hosts = ledger_.hosts_at(seat);
    if (!std::ranges::all_of(hosts, [&](HostId host) { return rests_.admits(host, is_last_resort); }))
      return std::nullopt;
    auto grant = actions_.lease_seat(seat);
    if (!grant) return std::nullopt;
    for (const HostId host : hosts) rests_.on_start(host);
    return grant;
  };
  std::vector<Task> tasks = ledger_.start_tasks([&](Rank seat) { return lease(seat, false); },
                                                [this](HostId host) { return rests_.has_other_than(host); });
  // The other hosts may be held by other jobs, or have only seats that they share with this one.
  if (ledger_.running() == 0) tasks = ledger_.start_tasks([&](Rank seat) { return lease(seat, true); });
  if (tasks.empty()) return;
  last_activity_ = now;
  for (Task& task : tasks) {
    const Ledger::Entry& entry = ledger_.entries()[task.rank];
    if (entry.moved_to) task.moved_to = make_seat(placement_, spec_, entry.seat, *entry.moved_to);
    if (!has_worlds) continue;
    auto [world, placement] = actions_.place_task(entry.seat);
    tasks_.start(world, task, std::move(placement), now);
  }
  if (!has_worlds) send(RunTasks{std::move(tasks)});
}

void Job::on_task_message(RunId world, Rank task, JobUp message, Instant now) {
  const auto* request = std::get_if<MpiRequest>(&message);
  if (auto* outputs = std::get_if<Outputs>(&message)) {
    for (Output& output : outputs->pieces) {
      output.rank = task;
      on_output(world, std::move(output), now);
    }
  } else if (auto* inspection = std::get_if<Inspection>(&message)) {
    for (RankState& state : inspection->ranks) state.rank = task;
    inspections_.add(std::move(*inspection));
  } else if (const auto* text = request != nullptr ? std::get_if<LibraryMessage>(&request->call) : nullptr) {
    on_library_message(task, request->asker.host, *text, now);
  } else {
    if (std::holds_alternative<Activity>(message)) last_activity_ = now;
    tasks_.on_message(world, std::move(message), now);
  }
  advance(now);
}

void Job::end_task_worlds(Instant now) {
  for (const TaskWorlds::End& end : tasks_.take_ended()) {
    output_.stop_waiting_for(end.world);
    if (!end.was_lost && ledger_.record(end.exit)) on_task_end(end.exit, end.host, now);
  }
}

void Job::on_task_end(const RankExit& exit, HostId host, Instant now) {
  const Ledger::Entry& entry = ledger_.entries()[exit.rank];
  last_activity_ = now;
  actions_.release_seat(entry.seat);
  // While the queue runs, only a daemon that was itself told to end has done this.
  if (exit.ended_by_plaunch && is_running()) ledger_.run_again(exit.rank, now);
  if (exit.ended_by_plaunch) return;
  std::optional<RankFailure> failure = failure_of(exit, host);
  if (spec_.queue->tells_ends && phase_ != Phase::over)
    actions_.tell(TaskEnded{exit.rank, host, failure ? failure->status : 0, entry.tries, exit.run_time});
  for (const HostId own : ledger_.hosts_at(entry.seat)) {
    if (failure) rests_.on_failure(own, exit.rank, own == host ? &failure->fault : nullptr, now);
    if (!failure) rests_.on_success(own);
  }
  if (failure && !(is_running() && ledger_.retry(exit.rank, host)))
    on_rank_failure(std::move(*failure), true, now);
  if (is_running()) heed_rests();
}

void Job::heed_rests() {
  for (HostRests::Verdict& verdict : rests_.take_verdicts()) {
    // A task never runs twice unasked.
    verdict.rest.are_uncounted = skips_bad_hosts_ || spec_.queue->retries > 0;
    std::set<Rank> reprieved;
    for (const Rank task : verdict.tasks) {
      if (verdict.rest.are_uncounted && ledger_.excuse(task)) reprieved.insert(task);
    }
    failures_.withdraw(reprieved);
    if (verdict.is_news) notify(verdict.rest);
  }
}

bool Job::outlives(const std::vector<HostId>& leaving) {
  const bool has_finished =
      phase_ == Phase::finishing && started_at_ && ledger_.running() + ledger_.waiting() == 0;
  if (!spec_.queue || !skips_bad_hosts_ || !(is_running() || has_finished)) return false;
  ledger_.close(leaving);
  for (const HostId host : leaving) rests_.remove(host);
  return true;
}

bool Job::queue_survives(const HostLost& lost, const std::vector<HostId>& gone, Instant now) {
  if (!outlives(gone)) return false;
  const auto is_elsewhere = [&](const Ledger::Entry& entry) {
    return entry.state == Ledger::State::running && !ledger_.is_closed(entry.seat);
  };
  if (is_running() && ledger_.free_seats().empty() && std::ranges::none_of(ledger_.entries(), is_elsewhere))
    return false;
  TasksLost news{lost};
  if (!ledger_.lose(gone, &news.tasks)) return false;
  if (!news.tasks.empty()) write_off_ranks(lost.unaware_for, now);
  for (const Rank task : news.tasks) ledger_.run_again(task, *lost_ranks_end_by_);
  if (!news.tasks.empty()) news.wait = std::chrono::ceil<Millis>(*lost_ranks_end_by_ - now);
  notify(std::move(news));
  start_tasks(now);
  return true;
}

}  // namespace plaunch
