#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/values/error.hpp"
#include "common/values/time.hpp"

namespace plaunch {

/// Ends this process, with the cause named, when it is blocked for too long or Ctrl-C cannot get through.
/// It watches from a thread of its own, for as long as it exists.
class Watchdog {
 public:
  /// `program` starts its messages. `before_exit` runs in that thread, and has a moment. Throws Error.
  Watchdog(std::string program, Millis launch_timeout,
           std::function<void(const Error&)> before_exit = nullptr);
  Watchdog(const Watchdog&) = delete;
  ~Watchdog();

  /// At `deadline` it ends the process with 124 and `message`. With no message it only loses patience then.
  void set_time_limit(Deadline deadline, std::string message = {});
  /// The job is over. A status other than 0 stands, whatever hangs from here on.
  void on_job_over(int status, bool is_urgent);
  /// From here on only the thread that made this is watched, whose loop can deal with the others.
  void watch_only_this_thread();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

/// Exits without tearing anything down, and without waiting for a file system that hangs.
[[noreturn]] void leave(int status);

}  // namespace plaunch
