#pragma once

#include <unordered_map>

#include "common/sys/event_loop.hpp"
#include "common/sys/process.hpp"
#include "orted/process/descendants.hpp"

namespace plaunch {

struct ProcessEnd {
  int status = 0;  // as from wait
  uint64_t max_rss = 0;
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
  ChildProcess(Reaper& reaper, ProcessSpec spec, int parting_signal,
               std::function<void(const ProcessEnd&)> on_end, RankSerial serial = kHelperSerial);
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  bool is_running() const { return running_; }
  void signal_group(int signal) const;

 private:
  Reaper& reaper_;
  pid_t pid_ = 0;
  int parting_signal_;
  bool running_ = true;
};

}  // namespace plaunch
