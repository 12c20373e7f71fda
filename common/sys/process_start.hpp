#pragma once

#include <memory>
#include <optional>

#include "common/sys/process.hpp"

namespace plaunch {

/// A process on its way to its program. That takes the file system, which may hang, so another thread waits.
class ProcessStart {
 public:
  /// Returns when the start is over or, once the process exists, after `patience`. With `may_overlap`, it
  /// returns as soon as the process has its session and descriptors, unless several others are still
  /// starting. Throws SystemError if there is no process.
  ProcessStart(ProcessSpec spec, Millis patience, bool may_overlap = false);

  pid_t pid() const;
  /// True once the program runs, or the process has given up.
  bool is_over(Millis patience = 0ms) const;
  /// The folder or file that it has come to.
  std::string path() const;
  /// Why it gave up, once the start is over or the process has ended. The caller reaps it.
  std::optional<SystemError> failure() const;

  class Child;

 private:
  std::shared_ptr<Child> child_;
};

}  // namespace plaunch
