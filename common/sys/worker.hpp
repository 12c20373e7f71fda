#pragma once

#include "common/sys/blocking.hpp"
#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Does work that may block, in order, on a thread of its own, so that the loop goes on. The thread may
/// outlive this object, so the work must own all that it touches.
class Worker {
 public:
  /// Runs in the loop, with the Error that the work threw, if any.
  using Done = std::function<void(const std::optional<Error>&)>;

  explicit Worker(EventLoop& loop) : loop_(loop) {}
  Worker(const Worker&) = delete;
  ~Worker();

  /// Throws Error if no thread can be started.
  void run(Callback work, Done done);
  bool is_idle() const;
  /// What the work waits on at this moment, if it has said.
  std::optional<Blocking::Wait> wait() const { return Blocking::wait_of(thread_); }
  bool runs_on(std::thread::id thread) const { return thread == thread_; }

 private:
  struct Shared;
  void take_thread();
  void collect();

  EventLoop& loop_;
  std::shared_ptr<Shared> shared_;
  std::optional<Wakeup> wakeup_;
  std::thread::id thread_;
};

}  // namespace plaunch
