#include "orted/ranks/rank_processes.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

namespace plaunch {
namespace {

constexpr Millis kMemoryInterval = 100ms;

}  // namespace

RankProcesses::RankProcesses(EventLoop& loop, Reaper& reaper, Millis grace, RankCensus& census)
    : reaper_(reaper),
      census_(census),
      termination_(*this, grace),
      kill_timer_(loop),
      memory_timer_(loop),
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
        [this, serial, on_end = std::move(on_end)](const ProcessEnd& process) {
          const auto ended = running_.extract(serial);
          End end{process, ended.mapped().process->pid(),
                  std::chrono::duration_cast<Micros>(Clock::now() - ended.mapped().started), is_terminating(),
                  ended.mapped().cause};
          if (!end.cause && !is_terminating()) end.cause = oom_->explain(process.status);
          on_end(end);
          if (on_swept_ && running_.empty()) sweep_timer_.soon([this] { check_swept(); });
        },
        serial);
  } catch (const Error&) {
    running_.erase(serial);
    throw;
  }
  if (stopped_) rank.process->signal_group(SIGSTOP);
  if (memory_ceiling > 0 && !memory_timer_.is_set())
    memory_timer_.after(kMemoryInterval, [this] { check_memory(); });
  return rank.process->pid();
}

std::vector<Descendant> RankProcesses::everything() const {
  if (serials_.empty()) return {};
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
    stopped_ = signal == SIGSTOP;
    return signal_all(signal);
  }
  for (const auto& entry : running_) entry.second.process->signal_group(signal);
}

void RankProcesses::signal_all(int signal) {
  const std::vector<Descendant> processes = everything();
  std::set<pid_t> groups;
  for (const auto& entry : running_) {
    entry.second.process->signal_group(signal);
    groups.insert(entry.second.process->pid());
  }
  for (const Descendant& process : processes) {
    if (!groups.contains(process.group)) kill(process.pid, signal);
  }
}

void RankProcesses::terminate(int signal) {
  termination_.terminate(signal, Clock::now());
  set_kill_timer();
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
    rank.process->signal_group(SIGKILL);
    for (const Descendant& process : processes) {
      if (process.serial == over.first) kill(process.pid, SIGKILL);
    }
  }
  memory_timer_.after(kMemoryInterval, [this] { check_memory(); });
}

void RankProcesses::sweep(std::function<void(const Strings&)> on_swept) {
  on_swept_ = std::move(on_swept);
  termination_.begin_sweep(!running_.empty(), Clock::now());
  check_swept();
}

void RankProcesses::check_swept() {
  using Found = Termination::Found;
  Strings left;
  for (const Descendant& process : everything())
    left.push_back(formatted("{} (pid {})", process.name, process.pid));
  const Found found = !running_.empty() ? Found::ranks : left.empty() ? Found::nothing : Found::leftovers;
  const Deadline next = termination_.on_found(found, Clock::now());
  set_kill_timer();
  sweep_timer_.at(next, [this] { check_swept(); });
  if (!next) std::exchange(on_swept_, nullptr)(left);
}

}  // namespace plaunch
