#pragma once

#include <functional>
#include <string>
#include <utility>

#include "common/link/byte_queue.hpp"

namespace plaunch {

/// A two-way byte stream. Destroying it closes it; from within one of its own handlers, call `mute` and
/// hand it to EventLoop::dispose instead.
class Link {
 public:
  struct Handlers {
    std::function<void(std::string_view)> data;
    std::function<void(const std::string& cause)> closed;  // at most once, after all data
    std::function<void()> drained;                         // optional: the backlog has reached zero
  };

  virtual ~Link() = default;

  void attach(Handlers handlers) { handlers_ = std::move(handlers); }
  /// No handler is called from here on.
  void mute() { muted_ = true; }

  /// Queues the bytes. It never blocks and never calls a handler.
  virtual void write(std::string_view bytes) = 0;
  /// The same, for a message that goes to many links. One that has a queue keeps no copy of its own.
  virtual void write_shared(const SharedBytes& bytes) { write(*bytes); }
  virtual size_t backlog() const = 0;
  /// Tells the peer that nothing more will come, while reading goes on. Only a TCP link needs this.
  virtual void end_output() {}

 protected:
  bool muted() const { return muted_; }
  void deliver(std::string_view bytes) const {
    if (!muted_) handlers_.data(bytes);
  }
  void report_drained() const {
    if (!muted_ && handlers_.drained) handlers_.drained();
  }
  void report_closed(const std::string& cause) {
    if (!std::exchange(muted_, true)) handlers_.closed(cause);
  }

 private:
  Handlers handlers_;
  bool muted_ = false;
};

}  // namespace plaunch
