#pragma once

#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Reads plaunch's stdin, a block at a time and only on request. It blocks in a thread, since making stdin
/// non-blocking would change it for the shell too.
class StdinReader {
 public:
  explicit StdinReader(EventLoop& loop);

  struct Block {
    std::string data;  // empty at the end of input
    int error = 0;
  };

  /// Calls back once. It replaces an earlier callback. Throws Error if no thread can be started.
  void read(std::function<void(Block)> on_data);
  /// What has been read meanwhile waits for the next `read`.
  void forget_callback() { on_data_ = nullptr; }

  /// Starts over, for a restart. False if some input has been read and stdin is not a plain file.
  bool rewind();

 private:
  struct Shared;
  void deliver();

  std::shared_ptr<Shared> shared_;
  std::function<void(Block)> on_data_;
  Wakeup wakeup_;
  off_t first_offset_;
  bool has_delivered_ = false;
  bool has_thread_ = false;
};

}  // namespace plaunch
