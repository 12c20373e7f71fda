#pragma once

#include "common/sys/event_loop.hpp"

namespace plaunch {

/// A loopback TCP port that admits only this user's connections.
class PrivatePort {
 public:
  PrivatePort(EventLoop& loop, std::function<void(Descriptor)> on_connection,
              std::function<void(int error)> on_error);
  uint16_t number() const;

 private:
  void accept();

  Watched listener_;
  std::function<void(Descriptor)> on_connection_;
  std::function<void(int)> on_error_;
};

}  // namespace plaunch
