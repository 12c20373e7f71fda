#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Calls `on_expiry`, from another thread, if this still exists at the deadline. It is for work that blocks.
class Watchdog {
 public:
  Watchdog(Instant deadline, Callback on_expiry)
      : thread_([deadline, on_expiry = std::move(on_expiry)](const std::stop_token& done) {
          leave_signals_to_the_loop();
          std::mutex mutex;
          std::unique_lock lock(mutex);
          if (!std::condition_variable_any().wait_until(lock, done, deadline,
                                                        [&] { return done.stop_requested(); }))
            on_expiry();
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace plaunch
