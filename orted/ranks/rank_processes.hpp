#pragma once

#include <map>
#include <set>

#include "common/values/ids.hpp"
#include "orted/process/descendants.hpp"
#include "orted/process/reaper.hpp"
#include "orted/ranks/memory.hpp"
#include "orted/ranks/task_sweeper.hpp"
#include "orted/ranks/termination.hpp"

namespace plaunch {

/// What a daemon knows of the ranks of all its jobs.
struct RankCensus {
  RankSerial last_serial = kHelperSerial;
  size_t jobs_with_ranks = 0;
};

/// One job's ranks on this host, and all that they start: it signals them, holds them to their memory
/// ceilings, and sees that none is left.
class RankProcesses final : Termination::Actions {
 public:
  struct End {
    ProcessEnd process;
    pid_t pid = 0;
    Micros run_time{};
    bool ended_by_plaunch = false;
    std::optional<Fault> cause;
    Strings cut_off;  // what a swept task left, and that still worked when it was ended
  };

  struct Swept {
    Strings cut_off;
    Strings survivors;  // those that would not die
  };

  struct Terms {
    Millis grace;
    Millis patience;  // with the file system, as a rank starts
    std::function<Clock::duration()> time_held;
    std::optional<Millis> time_limit;  // of each task
    bool overlaps_starts = false;      // a program that cannot be run is then known only by its end
  };

  struct Running {
    SeatId seat{};
    Instant started;
    uint64_t memory_ceiling = 0;
    std::optional<Fault> cause;
    std::optional<ChildProcess> process;
    Deadline due;  // for SIGTERM at its time limit, and then for SIGKILL
  };

  RankProcesses(EventLoop& loop, Reaper& reaper, Terms terms, RankCensus& census);
  RankProcesses(const RankProcesses&) = delete;
  ~RankProcesses() override;

  /// From here on, a task has ended only when all that it started has too.
  void sweep_each_task() { sweeps_tasks_ = true; }
  /// Throws Error.
  pid_t start(ProcessSpec spec, SeatId seat, uint64_t memory_ceiling, std::function<void(const End&)> on_end);
  void pass_signal(int signal);
  /// Sends the signal to everything, and SIGKILL after the grace time.
  void terminate(int signal);
  bool is_terminating() const { return termination_.has_begun(); }
  /// Calls back when no process is left.
  void sweep(std::function<void(const Swept&)> on_swept);
  /// A rank or task has yet to end.
  bool is_busy() const { return !running_.empty() || !task_sweeper_.is_idle(); }
  /// All its ranks have ended, and it is certain that none left a process.
  bool has_nothing_left() const { return !is_busy() && sessions_.empty() && !is_terminating(); }
  /// What a rank that has not come to run its program waits for.
  std::optional<Fault> stuck_start() const;
  const std::map<RankSerial, Running>& running() const { return running_; }
  std::vector<Descendant> everything() const;

 private:
  void signal_all(int signal) override;
  void end_those_that_ignore(int signal) override;
  void on_process_end(RankSerial serial, const ProcessEnd& process,
                      const std::function<void(const End&)>& on_end);
  Instant free_to_run_since(const Running& rank, Instant now) const;
  void check_slow_starts();
  void check_last_words(int signal);
  void set_kill_timer();
  void check_memory();
  void check_time_limits();
  void signal_rank(RankSerial serial, int signal, const std::vector<Descendant>& processes) const;
  void check_swept();

  Reaper& reaper_;
  Terms terms_;
  RankCensus& census_;
  std::vector<RankSerial> serials_;  // of every rank that it has started, in order
  std::map<RankSerial, Running> running_;
  std::optional<std::vector<Descendant>>
      just_found_;  // for signals in a row, since each search reads all of /proc
  std::optional<OomWitness> oom_;
  Termination termination_;
  TaskSweeper task_sweeper_;
  std::optional<Lingering> lingering_;
  std::optional<Lingering> last_words_;  // while the children of failed ranks are spared the signal
  std::set<pid_t> sessions_;             // of the ended ranks that may have left something
  std::set<RankSerial> failed_;          // the same, of those that failed
  bool sweeps_tasks_ = false;
  Deadline stopped_at_;
  Instant resumed_at_;
  Swept swept_;
  std::function<void(const Swept&)> on_swept_;
  Timer start_timer_;
  Timer last_words_timer_;
  Timer kill_timer_;
  Timer memory_timer_;
  Timer limit_timer_;
  Timer sweep_timer_;
};

}  // namespace plaunch
