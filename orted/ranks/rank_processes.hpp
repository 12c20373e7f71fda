#pragma once

#include <map>

#include "common/values/ids.hpp"
#include "orted/process/descendants.hpp"
#include "orted/process/reaper.hpp"
#include "orted/ranks/memory.hpp"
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
  ~RankProcesses() override;

  /// Throws Error.
  pid_t start(ProcessSpec spec, SeatId seat, uint64_t memory_ceiling, std::function<void(const End&)> on_end);
  void pass_signal(int signal);
  /// Sends the signal to everything, and SIGKILL after the grace time.
  void terminate(int signal);
  bool is_terminating() const { return termination_.has_begun(); }
  /// Calls back when no process is left, with the names of any that would not die.
  void sweep(std::function<void(const Strings& survivors)> on_swept);
  const std::map<RankSerial, Running>& running() const { return running_; }
  std::vector<Descendant> everything() const;

 private:
  void signal_all(int signal) override;
  void end_those_that_ignore(int signal) override;
  void set_kill_timer();
  void check_memory();
  void check_swept();

  Reaper& reaper_;
  RankCensus& census_;
  std::vector<RankSerial> serials_;  // of every rank that it has started, in order
  std::map<RankSerial, Running> running_;
  std::optional<OomWitness> oom_;
  Termination termination_;
  bool stopped_ = false;
  std::function<void(const Strings&)> on_swept_;
  Timer kill_timer_;
  Timer memory_timer_;
  Timer sweep_timer_;
};

}  // namespace plaunch
