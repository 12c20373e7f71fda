#pragma once

#include "common/link/byte_queue.hpp"
#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"

namespace plaunch {

/// A link over a socket, or over a pipe each way.
class DescriptorLink final : public Link {
 public:
  DescriptorLink(EventLoop& loop, Descriptor input, Descriptor output = {});

  void write(std::string_view bytes) override;
  size_t backlog() const override { return unsent_.size(); }

  /// Writes what it can now, without waiting for the end of the current callback.
  void flush();
  /// Blocks until all is written, or the time is up.
  void flush_within(Millis limit);
  /// For a socket: the peer sees its end at once.
  void hang_up();

  /// Delivers all that has arrived, without waiting for the loop.
  void read_pending() {
    // More than any pipe or socket holds: a peer that keeps on writing must not keep us here.
    for (int reads = 0; reads < 256 && read();) ++reads;
  }

 private:
  Watched& output() { return output_ ? *output_ : input_; }
  bool read();
  void write_some(std::string_view& bytes);

  Watched input_;
  std::optional<Watched> output_;
  Timer flush_timer_;
  ByteQueue unsent_;
  int write_error_ = 0;
  bool blocked_ = false;
};

}  // namespace plaunch
