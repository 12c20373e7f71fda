#pragma once

#include "common/link/channel.hpp"
#include "common/link/descriptor_link.hpp"
#include "launcher/control/protocol.hpp"

namespace plaunch {

/// The calling end of the client protocol. Nothing is sent until the other end has shown a version that we
/// speak.
template <class In, class Out>
class Peer {
 public:
  struct Handlers {
    std::function<void(In&&)> message;
    /// Called once. With no Error, the other end has just hung up.
    std::function<void(const std::optional<Error>&)> closed;
  };

  /// `name` is for errors, as in "the pool lab". It has `patience` to say its version.
  Peer(EventLoop& loop, Descriptor socket, std::string name, Millis patience, Handlers handlers)
      : name_(std::move(name)),
        handlers_(std::move(handlers)),
        link_(std::make_shared<DescriptorLink>(loop, std::move(socket))),
        timer_(loop) {
    channel_.emplace(
        loop, link_, [this](In&& message) { handlers_.message(std::move(message)); },
        ChannelHandlers{[this](const std::string&) { close(std::nullopt); },
                        [this](const std::string& line) { return on_greeting(line); }});
    timer_.after(patience, [this, patience] {
      close(Error(formatted("{} does not answer within {}; its process may be stopped", name_,
                            duration_text(patience))));
    });
  }

  void send(const Out& message) {
    if (!channel_) return;
    if (timer_.is_set()) {
      unsent_ += wire::to_frame(message);
    } else {
      channel_->send(message);
    }
  }
  void flush_within(Millis limit) { link_->flush_within(limit); }
  void listen(Handlers handlers) { handlers_ = std::move(handlers); }

 private:
  bool on_greeting(const std::string& line) {
    try {
      protocol::check_greeting(line, name_);
    } catch (const Error& error) {
      close(error);
      return false;
    }
    timer_.cancel();
    link_->write(std::exchange(unsent_, {}));
    return true;
  }

  void close(const std::optional<Error>& error) {
    timer_.cancel();
    channel_.reset();
    link_->hang_up();
    handlers_.closed(error);
  }

  std::string name_;
  Handlers handlers_;
  std::shared_ptr<DescriptorLink> link_;
  std::optional<Channel<In, Out>> channel_;
  std::string unsent_;
  Timer timer_;
};

}  // namespace plaunch
