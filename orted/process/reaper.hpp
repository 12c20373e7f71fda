#pragma once

#include <optional>
#include <unordered_map>

#include "common/sys/event_loop.hpp"
#include "common/sys/process.hpp"
#include "common/sys/process_start.hpp"
#include "orted/process/descendants.hpp"

namespace plaunch {

struct ProcessEnd {
  int status = 0;  // as from wait
  uint64_t max_rss = 0;
  std::optional<Error> start_failure;  // one that came too late to be thrown
};

/// Reaps every child of this process, adopted orphans too.
class Reaper {
 public:
  explicit Reaper(EventLoop& loop);

 private:
  friend class ChildProcess;
  void reap();

  std::unordered_map<pid_t, std::function<void(const ProcessEnd&)>> watchers_;
  SignalWatch signals_;
};

/// A process that we started. If it outlives this object, its group gets the parting signal.
class ChildProcess {
 public:
  /// Throws Error if it fails to start. It waits only a moment for that, as the file system may hang, and
  /// with `may_overlap` not at all. A later failure comes with its end.
  ChildProcess(Reaper& reaper, ProcessSpec spec, int parting_signal,
               std::function<void(const ProcessEnd&)> on_end, RankSerial serial = kHelperSerial,
               bool may_overlap = false);
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  bool is_running() const { return running_; }
  void signal_group(int signal) const;
  /// What it waits for, if it has not come to run its program.
  std::optional<std::string> awaited_path() const;

 private:
  Reaper& reaper_;
  pid_t pid_ = 0;
  std::optional<ProcessStart> slow_start_;
  int parting_signal_;
  bool running_ = true;
};

}  // namespace plaunch
