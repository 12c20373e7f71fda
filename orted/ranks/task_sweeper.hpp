#pragma once

#include <functional>
#include <list>

#include "common/sys/event_loop.hpp"
#include "orted/ranks/lingering.hpp"
#include "orted/ranks/termination.hpp"

namespace plaunch {

/// Sweeps what each of a queue's tasks has left, while the other tasks run.
class TaskSweeper {
 public:
  struct Queries {
    std::function<std::vector<Descendant>()> job_processes;
    std::function<Clock::duration()> time_held;
  };
  /// Told the names of those that were ended while they still worked.
  using Done = std::function<void(const Strings& cut_off)>;

  TaskSweeper(EventLoop& loop, Millis grace, Queries queries)
      : grace_(grace), queries_(std::move(queries)), timer_(loop) {}

  void add(RankSerial task, pid_t session, Done done);
  /// Calls every `done` now, and leaves the processes to the job's own sweep.
  void hand_over();
  bool is_idle() const { return sweeps_.empty(); }

 private:
  struct Sweep final : Termination::Actions {
    Sweep(RankSerial of_task, pid_t of_session, Millis grace, Clock::duration time_held, Done on_done);
    void signal_all(int signal) override;
    void end_those_that_ignore(int) override {}  // it only ever sends SIGTERM

    RankSerial task;
    pid_t session;
    Done done;
    Lingering lingering;
    Termination termination;
    std::vector<Descendant> processes;
  };

  void look();

  Millis grace_;
  Queries queries_;
  std::list<Sweep> sweeps_;
  Timer timer_;
};

}  // namespace plaunch
