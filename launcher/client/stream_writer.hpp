#pragma once

#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Writes to one of plaunch's own descriptors from a thread, so that a blocked reader never blocks the
/// loop, and the descriptor, which the shell shares, stays as it is.
class StreamWriter {
 public:
  /// Told the cost of what has been written or, after an error, dropped; and that error, once.
  using Progress = std::function<void(uint64_t cost, int error)>;

  StreamWriter(EventLoop& loop, int fd, Progress on_progress);

  void write(std::string bytes, uint64_t cost);
  bool is_idle() const { return pending_ == 0; }

 private:
  struct Shared;
  void collect();

  std::shared_ptr<Shared> shared_;
  Progress on_progress_;
  Wakeup wakeup_;
  size_t pending_ = 0;
  bool has_thread_ = false;
};

}  // namespace plaunch
