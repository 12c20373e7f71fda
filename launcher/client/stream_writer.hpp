#pragma once

#include <optional>
#include <thread>
#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Writes to one of plaunch's own descriptors from a thread, so that a blocked reader never blocks the
/// loop, and the descriptor, which the shell shares, stays as it is.
class StreamWriter {
 public:
  /// Told the cost of what has been written or, after an error, dropped; and that error, once.
  using Progress = std::function<void(uint64_t cost, int error)>;

  /// `path` is that of a plain file, which unlike a reader has no right to block for long.
  StreamWriter(EventLoop& loop, int fd, std::optional<std::string> path, Progress on_progress);

  void write(std::string bytes, uint64_t cost);
  /// If `stuck` is its thread, all that waits and all that follows is dropped.
  void give_up_on(std::thread::id stuck);
  bool is_idle() const { return pending_.writes == 0; }
  bool was_given_up() const { return was_given_up_; }
  uint64_t pending_cost() const { return pending_.cost; }

 private:
  struct Shared;
  struct Amount {
    uint64_t cost = 0;
    size_t writes = 0;
  };
  void collect();

  std::shared_ptr<Shared> shared_;
  Progress on_progress_;
  Wakeup wakeup_;
  Amount pending_;
  std::optional<std::thread::id> thread_;
  bool was_given_up_ = false;
};

}  // namespace plaunch
