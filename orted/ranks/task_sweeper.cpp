#include "orted/ranks/task_sweeper.hpp"

#include <csignal>
#include <map>
#include <utility>

namespace plaunch {

TaskSweeper::Sweep::Sweep(RankSerial of_task, pid_t of_session, Millis grace, Clock::duration time_held,
                          Done on_done)
    : task(of_task),
      session(of_session),
      done(std::move(on_done)),
      lingering(grace, time_held, Clock::now()),
      termination(*this, grace) {
  termination.begin_sweep(false, Clock::now());
}

void TaskSweeper::Sweep::signal_all(int signal) {
  for (const Descendant& process : processes) kill(process.pid, signal);
}

void TaskSweeper::add(RankSerial task, pid_t session, Done done) {
  sweeps_.emplace_back(task, session, grace_, queries_.time_held(), std::move(done));
  timer_.soon([this] { look(); });
}

void TaskSweeper::hand_over() {
  timer_.cancel();
  for (const Sweep& sweep : std::exchange(sweeps_, {})) sweep.done(sweep.lingering.still_working());
}

void TaskSweeper::look() {
  std::map<RankSerial, std::vector<Descendant>> by_task;
  for (Descendant& process : queries_.job_processes()) by_task[process.serial].push_back(std::move(process));
  const Instant now = Clock::now();
  Deadline next;
  std::list<Sweep> over;
  for (auto entry = sweeps_.begin(); entry != sweeps_.end();) {
    const auto sweep = entry++;
    sweep->processes = std::move(by_task[sweep->task]);
    if (!sweep->termination.has_begun() &&
        !sweep->lingering.goes_on(as_leftovers(sweep->processes, {sweep->session}), queries_.time_held(),
                                  now)) {
      sweep->termination.end_leftovers(now);
    }
    sweep->termination.on_time(now);
    const Deadline again = sweep->termination.on_found(
        sweep->processes.empty() ? Termination::Found::nothing : Termination::Found::leftovers, now);
    if (!again) over.splice(over.end(), sweeps_, sweep);
    next = earliest({next, again});
  }
  timer_.at(next, [this] { look(); });
  for (const Sweep& sweep : over) sweep.done(sweep.lingering.still_working());
}

}  // namespace plaunch
