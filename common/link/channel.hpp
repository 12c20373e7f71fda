#pragma once

#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"

namespace plaunch {

struct ChannelHandlers {
  std::function<void(const std::string& cause)> closed;
  /// If set, the link starts with marked lines; it returns true for the last of them.
  std::function<bool(const std::string& line)> greeting;
  Callback heard;    // optional: any bytes arrived, perhaps of a long message
  Callback drained;  // optional
};

/// Frames over a link, after the peer's hello where one is expected. Its handlers may destroy it.
class FrameChannel {
 public:
  /// Returns what to do with the frame's message. An Error from this first part closes the channel.
  using Decode = std::function<Callback(std::string_view body)>;

  FrameChannel(EventLoop& loop, std::shared_ptr<Link> link, Decode decode, ChannelHandlers handlers);
  FrameChannel(const FrameChannel&) = delete;
  ~FrameChannel();

  Link& link() const;

 private:
  struct State;
  EventLoop& loop_;
  std::shared_ptr<State> state_;
};

/// A channel that receives one variant of messages and sends another.
template <class In, class Out>
class Channel : public FrameChannel {
 public:
  /// `check`, if given, may change a message or refuse it with an Error.
  Channel(EventLoop& loop, std::shared_ptr<Link> link, std::function<void(In&&)> on_message,
          ChannelHandlers handlers, void (*check)(In&) = nullptr)
      : FrameChannel(
            loop, std::move(link),
            [on_message = std::move(on_message), check](std::string_view body) -> Callback {
              In message = wire::Frames<In>::decode(body);
              if (check != nullptr) check(message);
              return
                  [&on_message, message = std::move(message)]() mutable { on_message(std::move(message)); };
            },
            std::move(handlers)) {}

  void send(const Out& message) const { link().write(wire::to_frame(message)); }
};

}  // namespace plaunch
