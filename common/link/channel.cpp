#include "common/link/channel.hpp"

namespace plaunch {

struct Channel::State {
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
    for (std::optional<wire::Message> message; open && (message = next_message());) {
      handlers.message(std::move(*message));
    }
  }

  std::optional<wire::Message> next_message() {
    try {
      return frames.next();
    } catch (const Error& error) {
      link->mute();
      handlers.closed(formatted("its messages are garbled: {}", error.what()));
      return std::nullopt;
    }
  }

  std::shared_ptr<Link> link;
  Handlers handlers;
  wire::GreetingReader greeting;
  wire::FrameReader frames;
  bool greeted = false;
  bool open = true;
};

Channel::Channel(EventLoop& loop, std::shared_ptr<Link> link, Handlers handlers)
    : loop_(loop), state_(std::make_shared<State>()) {
  State* state = state_.get();
  state->link = std::move(link);
  state->handlers = std::move(handlers);
  state->greeted = !state->handlers.greeting;
  state->link->attach({[state](std::string_view bytes) { state->receive(bytes); }, state->handlers.closed,
                       state->handlers.drained});
}

Channel::~Channel() {
  state_->open = false;
  state_->link->mute();
  loop_.dispose(std::move(state_));
}

void Channel::send(const wire::Message& message) {
  // Queued bytes say as much as a heartbeat would, and a stopped peer must not make them pile up.
  if (std::holds_alternative<wire::Heartbeat>(message) && link().backlog() > 0) return;
  link().write(wire::to_frame(message));
}

Link& Channel::link() const { return *state_->link; }

}  // namespace plaunch
