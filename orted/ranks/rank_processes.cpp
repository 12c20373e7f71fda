#include "orted/ranks/rank_processes.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

namespace plaunch {
namespace {

constexpr Millis kMemoryInterval = 100ms;
// A failed rank's last words may still be in a tee of its own, which the signal would end.
constexpr Millis kLastWordsTime = 500ms;

}  // namespace

RankProcesses::RankProcesses(EventLoop& loop, Reaper& reaper, Terms terms, RankCensus& census)
    : reaper_(reaper),
      terms_(std::move(terms)),
      census_(census),
      termination_(*this, terms_.grace),
      task_sweeper_(loop, terms_.grace, {[this] { return everything(); }, terms_.time_held}),
      start_timer_(loop),
      last_words_timer_(loop),
      kill_timer_(loop),
      memory_timer_(loop),
      limit_timer_(loop),
      sweep_timer_(loop) {}

RankProcesses::~RankProcesses() {
  if (!serials_.empty()) --census_.jobs_with_ranks;
}

pid_t RankProcesses::start(ProcessSpec spec, SeatId seat, uint64_t memory_ceiling,
                           std::function<void(const End&)> on_end) {
  if (!oom_) oom_.emplace();
  if (serials_.empty()) ++census_.jobs_with_ranks;
  const RankSerial serial = serials_.emplace_back(++census_.last_serial);

  spec.dies_with_parent = true;
  spec.traceable = true;
  Running& rank = running_[serial];
  rank.seat = seat;
  rank.started = Clock::now();
  rank.memory_ceiling = memory_ceiling;
  try {
    rank.process.emplace(
        reaper_, std::move(spec), SIGKILL,
        [this, serial, on_end = std::move(on_end)](const ProcessEnd& end) {
          on_process_end(serial, end, on_end);
        },
        serial, terms_.overlaps_starts);
  } catch (const Error&) {
    running_.erase(serial);
    throw;
  }
  if (stopped_at_) rank.process->signal_group(SIGSTOP);
  if (terms_.time_limit) {
    rank.due = stopped_at_.value_or(rank.started) + *terms_.time_limit;
    check_time_limits();
  }
  if (rank.process->awaited_path() && !start_timer_.is_set()) check_slow_starts();
  if (memory_ceiling > 0 && !memory_timer_.is_set())
    memory_timer_.after(kMemoryInterval, [this] { check_memory(); });
  return rank.process->pid();
}

void RankProcesses::on_process_end(RankSerial serial, const ProcessEnd& process,
                                   const std::function<void(const End&)>& on_end) {
  const auto ended = running_.extract(serial);
  End end{process, ended.mapped().process->pid(),
          std::chrono::duration_cast<Micros>(Clock::now() - ended.mapped().started), is_terminating(),
          ended.mapped().cause};
  if (!end.cause && !is_terminating()) end.cause = oom_->explain(process.status);
  const bool may_have_left_some = !is_terminating() && may_have_orphans();
  if (may_have_left_some && sweeps_tasks_) {
    return task_sweeper_.add(serial, end.pid, [end, on_end](const Strings& cut_off) mutable {
      end.cut_off = cut_off;
      on_end(end);
    });
  }
  if (may_have_left_some) sessions_.insert(end.pid);
  if (may_have_left_some && process.status != 0) failed_.insert(serial);
  on_end(end);
  if (on_swept_ && running_.empty()) sweep_timer_.soon([this] { check_swept(); });
}

// The time for which we have stopped a rank is not the file system's fault.
Instant RankProcesses::free_to_run_since(const Running& rank, Instant now) const {
  return stopped_at_ ? now : std::max(rank.started, resumed_at_);
}

void RankProcesses::check_slow_starts() {
  const Instant now = Clock::now();
  Deadline next;
  for (auto& [serial, rank] : running_) {
    const auto path = rank.cause ? std::nullopt : rank.process->awaited_path();
    if (!path) continue;
    if (const Instant due = free_to_run_since(rank, now) + terms_.patience; due > now) {
      next = earliest({next, due});
    } else {
      rank.cause = {.kind = Fault::Kind::path_hangs, .detail = *path, .span = terms_.patience};
      rank.process->signal_group(SIGKILL);
    }
  }
  start_timer_.at(next, [this] { check_slow_starts(); });
}

std::optional<Fault> RankProcesses::stuck_start() const {
  const Instant now = Clock::now();
  for (const auto& [serial, rank] : running_) {
    const auto waited = std::chrono::floor<std::chrono::seconds>(now - free_to_run_since(rank, now));
    if (const auto path = rank.process->awaited_path(); path && !rank.cause && waited > 0s)
      return Fault{.kind = Fault::Kind::path_hangs, .detail = *path, .span = waited};
  }
  return std::nullopt;
}

std::vector<Descendant> RankProcesses::everything() const {
  if (serials_.empty() || (running_.empty() && !may_have_orphans())) return {};
  std::map<pid_t, RankSerial> sessions;
  for (const auto& [serial, rank] : running_) sessions[rank.process->pid()] = serial;
  const auto is_ours = [this](RankSerial serial) {
    // An orphan that has changed its mark may be any job's, so it falls to a job that is alone here.
    if (serial == 0 || serial > census_.last_serial) return census_.jobs_with_ranks == 1;
    return std::ranges::binary_search(serials_, serial);
  };
  return find_descendants(is_ours, sessions);
}

void RankProcesses::pass_signal(int signal) {
  // The grace time runs on, so ranks that are saving their work must too.
  if (signal == SIGSTOP && is_terminating()) return;
  if (signal == SIGSTOP || signal == SIGCONT) {
    const Instant now = Clock::now();
    // The time for which a task is stopped does not count.
    for (auto& entry : running_) {
      if (Deadline& due = entry.second.due; due && stopped_at_) *due += now - *stopped_at_;
    }
    if (stopped_at_) resumed_at_ = now;
    stopped_at_ = signal == SIGSTOP ? Deadline(now) : std::nullopt;
    check_time_limits();
    return signal_all(signal);
  }
  for (const auto& entry : running_) entry.second.process->signal_group(signal);
}

void RankProcesses::signal_all(int signal) {
  // A blocked reader has kept them from finishing for the whole grace time.
  if (signal == SIGKILL && last_words_)
    swept_.cut_off = std::exchange(last_words_, std::nullopt)->still_working();
  const std::vector<Descendant> processes = just_found_ ? *just_found_ : everything();
  std::set<pid_t> groups;
  for (const auto& entry : running_) {
    entry.second.process->signal_group(signal);
    groups.insert(entry.second.process->pid());
  }
  for (const Descendant& process : processes) {
    const bool is_spared = last_words_ && signal != SIGKILL && failed_.contains(process.serial);
    if (!groups.contains(process.group) && !is_spared) kill(process.pid, signal);
  }
}

void RankProcesses::terminate(int signal) {
  if (lingering_ && !is_terminating()) swept_.cut_off = lingering_->still_working();
  if (!is_terminating() && !failed_.empty()) {
    last_words_.emplace(kLastWordsTime, terms_.time_held(), Clock::now());
    last_words_timer_.soon([this, signal] { check_last_words(signal); });
  }
  if (!is_terminating()) just_found_ = everything();
  termination_.terminate(signal, Clock::now());
  just_found_.reset();
  task_sweeper_.hand_over();
  set_kill_timer();
}

void RankProcesses::check_last_words(int signal) {
  if (!last_words_) return;
  std::vector<Descendant> children = everything();
  std::erase_if(children, [this](const Descendant& process) { return !failed_.contains(process.serial); });
  if (last_words_->goes_on(as_leftovers(children, sessions_), terms_.time_held(), Clock::now()))
    return last_words_timer_.after(50ms, [this, signal] { check_last_words(signal); });
  last_words_.reset();
  for (const Descendant& process : children) {
    kill(process.pid, (process.ignored_signals >> (signal - 1) & 1) != 0 ? SIGTERM : signal);
    kill(process.pid, SIGCONT);
  }
}

void RankProcesses::set_kill_timer() {
  kill_timer_.at(termination_.deadline(), [this] { termination_.on_time(Clock::now()); });
}

void RankProcesses::end_those_that_ignore(int signal) {
  for (const Descendant& process : everything()) {
    if ((process.ignored_signals >> (signal - 1) & 1) != 0) kill(process.pid, SIGTERM);
  }
}

void RankProcesses::check_memory() {
  std::map<RankSerial, uint64_t> ceilings;
  for (const auto& [serial, rank] : running_) {
    if (rank.memory_ceiling > 0 && !rank.cause) ceilings[serial] = rank.memory_ceiling;
  }
  if (ceilings.empty()) return;
  const std::vector<Descendant> processes = everything();
  for (const auto& over : find_over_ceiling(processes, ceilings)) {
    Running& rank = running_.at(over.first);
    rank.cause = {.kind = Fault::Kind::over_memory, .amount = over.second, .limit = rank.memory_ceiling};
    signal_rank(over.first, SIGKILL, processes);
  }
  memory_timer_.after(kMemoryInterval, [this] { check_memory(); });
}

void RankProcesses::signal_rank(RankSerial serial, int signal,
                                const std::vector<Descendant>& processes) const {
  const ChildProcess& rank = *running_.at(serial).process;
  rank.signal_group(signal);
  for (const Descendant& process : processes) {
    if (process.serial == serial && process.group != rank.pid()) kill(process.pid, signal);
  }
}

void RankProcesses::check_time_limits() {
  if (stopped_at_ || is_terminating()) return limit_timer_.cancel();
  const Instant now = Clock::now();
  Deadline next;
  std::optional<std::vector<Descendant>> processes;
  for (auto& [serial, rank] : running_) {
    if (has_passed(rank.due, now)) {
      const bool was_told = rank.cause.has_value();
      if (!was_told) rank.cause = {.kind = Fault::Kind::task_timed_out, .span = terms_.time_limit.value()};
      rank.due = was_told ? std::nullopt : Deadline(now + terms_.grace);
      if (!processes) processes = everything();
      signal_rank(serial, was_told ? SIGKILL : SIGTERM, *processes);
    }
    next = earliest({next, rank.due});
  }
  limit_timer_.at(next, [this] { check_time_limits(); });
}

void RankProcesses::sweep(std::function<void(const Swept&)> on_swept) {
  task_sweeper_.hand_over();
  on_swept_ = std::move(on_swept);
  termination_.begin_sweep(!running_.empty(), Clock::now());
  lingering_.emplace(terms_.grace, terms_.time_held(), Clock::now());
  check_swept();
}

void RankProcesses::check_swept() {
  using Found = Termination::Found;
  const std::vector<Descendant> left = everything();
  const Instant now = Clock::now();
  if (!left.empty() && !is_terminating() &&
      !lingering_->goes_on(as_leftovers(left, sessions_), terms_.time_held(), now)) {
    swept_.cut_off = lingering_->still_working();
    termination_.end_leftovers(now);
  }
  const Found found = !running_.empty() ? Found::ranks : left.empty() ? Found::nothing : Found::leftovers;
  const Deadline next = termination_.on_found(found, now);
  set_kill_timer();
  sweep_timer_.at(next, [this] { check_swept(); });
  if (next) return;
  for (const Descendant& process : left) swept_.survivors.push_back(name_of(process));
  std::exchange(on_swept_, nullptr)(swept_);
}

}  // namespace plaunch
