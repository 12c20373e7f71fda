#pragma once

#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"

namespace plaunch {

/// Messages over a link, after the peer's hello where one is expected. Its handlers may destroy it.
class Channel {
 public:
  struct Handlers {
    std::function<void(wire::Message&&)> message;
    std::function<void(const std::string& cause)> closed;
    /// If set, the link starts with marked lines; it returns true for the last of them.
    std::function<bool(const std::string& line)> greeting;
    Callback heard;    // optional: any bytes arrived, perhaps of a long message
    Callback drained;  // optional
  };

  Channel(EventLoop& loop, std::shared_ptr<Link> link, Handlers handlers);
  Channel(const Channel&) = delete;
  ~Channel();

  void send(const wire::Message& message);
  Link& link() const;

 private:
  struct State;
  EventLoop& loop_;
  std::shared_ptr<State> state_;
};

}  // namespace plaunch
