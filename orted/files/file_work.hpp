#pragma once

#include <deque>

#include "common/sys/worker.hpp"
#include "common/values/fault.hpp"

namespace plaunch {

/// One job's work on this host's file systems. It runs off the loop, so a hung mount holds up no other job,
/// and under a deadline that names the path.
class FileWork {
 public:
  using Done = std::function<void(const std::optional<Fault>&)>;

  FileWork(EventLoop& loop, Millis patience);

  /// The work must own all that it touches. `done` is called once, in order, and never from within this.
  void run(Callback work, Done done);

  /// What the work has waited on for a second or more, if it has not failed for that yet.
  std::optional<Fault> stuck() const;

 private:
  void on_result(const std::optional<Error>& error);
  /// The thread is stuck or missing, so all work fails from here on.
  void fail_all(const Fault& fault);
  void watch();

  Worker worker_;
  Millis patience_;
  std::deque<Done> pending_;
  std::optional<Fault> broken_;
  Timer timer_;
};

}  // namespace plaunch
