#pragma once

// The thin layer over asio. No callback runs after the object that it was given to is destroyed, and a
// callback may destroy that object.

#include <functional>
#include <memory>
#include <vector>

#include "common/sys/descriptor.hpp"
#include "common/values/time.hpp"

namespace plaunch {

using Callback = std::function<void()>;

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  /// Returns after `stop`, and may then be called again.
  void run();
  void stop();

  /// Destroys `object` after the current callback, for one that may be on the stack.
  void dispose(std::shared_ptr<void> object);

 private:
  friend class Timer;
  friend class Watched;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  ~Timer();

  /// Each of these replaces what was set before.
  void at(Deadline deadline, Callback callback);
  void after(Clock::duration delay, Callback callback) { at(Clock::now() + delay, std::move(callback)); }
  /// After the current callback and those that are already due.
  void soon(Callback callback);
  void cancel();
  bool is_set() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Owns a descriptor, makes it non-blocking, and calls back once for each wait.
class Watched {
 public:
  Watched(EventLoop& loop, Descriptor descriptor);
  Watched(const Watched&) = delete;
  ~Watched();

  int fd() const;
  void when_readable(Callback callback);
  void when_writable(Callback callback);
  /// Gives the descriptor up; nothing else may be called afterwards.
  Descriptor release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Blocks the signals, in this thread and those started later, and reports them through the loop.
class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, const std::vector<int>& signals, std::function<void(int)> handler);

 private:
  void wait();

  Watched source_;
  std::function<void(int)> handler_;
};

/// Lets another thread wake the loop. The thread keeps a Sender, which may outlive this.
class Wakeup {
 public:
  class Sender {
   public:
    explicit Sender(int fd) : descriptor_(duplicate(fd)) {}
    void send() const;

   private:
    Descriptor descriptor_;
  };

  Wakeup(EventLoop& loop, Callback handler);
  Sender sender() const { return Sender(source_.fd()); }

 private:
  void wait();

  Watched source_;
  Callback handler_;
};

}  // namespace plaunch
