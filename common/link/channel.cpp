#include "common/link/channel.hpp"

namespace plaunch {

struct FrameChannel::State {
  void receive(std::string_view bytes) {
    if (handlers.heard) handlers.heard();
    if (greeted) {
      frames.feed(bytes);
    } else {
      greeting.feed(bytes);
      for (std::optional<std::string> line; open && !greeted && (line = greeting.next());) {
        greeted = handlers.greeting(*line);
      }
      if (greeted) frames.feed(greeting.take_rest());
    }
    for (Callback deliver; open && (deliver = next_message());) deliver();
  }

  Callback next_message() {
    try {
      const auto body = frames.next_body();
      return body ? decode(*body) : nullptr;
    } catch (const Error& error) {
      link->mute();
      handlers.closed(formatted("its messages are garbled: {}", error.what()));
      return nullptr;
    }
  }

  std::shared_ptr<Link> link;
  Decode decode;
  ChannelHandlers handlers;
  wire::GreetingReader greeting;
  wire::FrameReader frames;
  bool greeted = false;
  bool open = true;
};

FrameChannel::FrameChannel(EventLoop& loop, std::shared_ptr<Link> link, Decode decode,
                           ChannelHandlers handlers)
    : loop_(loop), state_(std::make_shared<State>()) {
  State* state = state_.get();
  state->link = std::move(link);
  state->decode = std::move(decode);
  state->handlers = std::move(handlers);
  state->greeted = !state->handlers.greeting;
  state->link->attach({[state](std::string_view bytes) { state->receive(bytes); }, state->handlers.closed,
                       state->handlers.drained});
}

FrameChannel::~FrameChannel() {
  state_->open = false;
  state_->link->mute();
  loop_.dispose(std::move(state_));
}

Link& FrameChannel::link() const { return *state_->link; }

}  // namespace plaunch
