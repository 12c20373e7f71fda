#pragma once

#include <map>

#include "common/values/ids.hpp"
#include "orted/process/descendants.hpp"
#include "orted/process/reaper.hpp"
#include "orted/ranks/memory.hpp"

namespace plaunch {

/// What a daemon knows of the ranks of all its jobs.
struct RankCensus {
  RankSerial last_serial = kHelperSerial;
  size_t jobs_with_ranks = 0;
};

/// One job's ranks on this host, and all that they start: it signals them, holds them to their memory
/// ceilings, and sees that none is left.
class RankProcesses {
 public:
  struct End {
    ProcessEnd process;
    pid_t pid = 0;
    Micros run_time{};
    bool ended_by_plaunch = false;
    std::optional<Fault> cause;
  };
  struct Running {
    SeatId seat{};
    Instant started;
    uint64_t memory_ceiling = 0;
    std::optional<Fault> cause;
    std::optional<ChildProcess> process;
  };

  RankProcesses(EventLoop& loop, Reaper& reaper, Millis grace, RankCensus& census);
  RankProcesses(const RankProcesses&) = delete;
  ~RankProcesses();

  /// Throws Error.
  pid_t start(ProcessSpec spec, SeatId seat, uint64_t memory_ceiling, std::function<void(const End&)> on_end);
  void pass_signal(int signal);
  /// Sends the signal to everything, and SIGKILL after the grace time.
  void terminate(int signal);
  bool is_terminating() const { return terminating_; }
  /// Calls back when no process is left, with the names of any that would not die.
  void sweep(std::function<void(const Strings& survivors)> on_swept);
  const std::map<RankSerial, Running>& running() const { return running_; }
  std::vector<Descendant> everything() const;

 private:
  void signal_everything(int signal);
  void kill_everything();
  void end_those_that_ignored_the_signal(const std::vector<Descendant>& processes);
  void check_memory();
  void check_swept();

  Reaper& reaper_;
  Millis grace_;
  RankCensus& census_;
  std::vector<RankSerial> serials_;  // of every rank that it has started, in order
  std::map<RankSerial, Running> running_;
  std::optional<OomWitness> oom_;
  bool terminating_ = false;
  int ending_signal_ = 0;  // until those that ignore it have had SIGTERM
  bool stopped_ = false;
  Deadline killed_at_;
  Instant sweep_began_;
  std::function<void(const Strings&)> on_swept_;
  Timer grace_timer_;
  Timer memory_timer_;
  Timer sweep_timer_;
};

}  // namespace plaunch
