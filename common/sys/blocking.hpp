#pragma once

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/values/time.hpp"

namespace plaunch {

/// While this exists, the calling thread waits on a path, a helper or a name service. Whoever keeps the
/// deadline runs in another thread, and can then say what does not answer. The innermost one gives
/// the subject, and the longest limit counts.
class Blocking {
 public:
  enum class Limit {
    launch_timeout,
    mid_job,  // far longer, since a file server that stalls for a minute must not cost a week's work
    none,     // a pipe may rightly be silent for long, and a helper has a limit of its own
  };

  struct Wait {
    std::string subject;
    Instant since;
    Limit limit = Limit::launch_timeout;
    std::thread::id thread;
  };

  explicit Blocking(std::string subject, Limit limit = Limit::launch_timeout);
  Blocking(const Blocking&) = delete;
  ~Blocking();

  static std::optional<Wait> wait_of(std::thread::id thread);
  static std::vector<Wait> all_waits();

 private:
  std::optional<Wait> outer_;
};

}  // namespace plaunch
