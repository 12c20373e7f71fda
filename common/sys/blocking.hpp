#pragma once

#include <optional>
#include <string>
#include <thread>

#include "common/values/time.hpp"

namespace plaunch {

/// While this exists, the calling thread waits on a path, a helper or a name service. Whoever keeps the
/// deadline runs in another thread, and can then say what does not answer. The innermost one counts.
class Blocking {
 public:
  /// A pipe may rightly be silent for long, and a helper has a limit of its own. Only --timeout ends those.
  enum class Limit { launch_timeout, none };

  struct Wait {
    std::string subject;
    Instant since;
    Limit limit = Limit::launch_timeout;
  };

  explicit Blocking(std::string subject, Limit limit = Limit::launch_timeout);
  Blocking(const Blocking&) = delete;
  ~Blocking();

  static std::optional<Wait> wait_of(std::thread::id thread);
  /// Of all threads.
  static std::optional<Wait> longest_wait();

 private:
  std::optional<Wait> outer_;
};

}  // namespace plaunch
