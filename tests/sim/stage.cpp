#include "tests/sim/stage.hpp"

namespace plaunch::sim {

std::shared_ptr<LinkEnd> LinkEnd::connect_to(Process& other) {
  auto far = std::make_shared<LinkEnd>(stage_, other);
  far->peer_ = weak_from_this();
  peer_ = far;
  return far;
}

void LinkEnd::travel(std::function<void(LinkEnd&)> arrive) {
  const auto peer = peer_.lock();
  if (!peer || !is_open_) return;
  const Costs& costs = stage_.scenario.costs;
  // The launcher's own link is a local socket.
  const bool is_local = owner_.is_head && peer->owner_.is_head;
  const Micros delay = (is_local ? 0us : costs.latency) + stage_.clock.up_to(costs.jitter);
  last_arrival_ = std::max(last_arrival_, owner_.spend(stage_.clock.now(), costs.message) + delay);
  stage_.clock.at(last_arrival_, [peer, &sender = owner_, arrive = std::move(arrive)]() mutable {
    if (sender.is_cut_off || peer->owner_.is_cut_off) return;
    Scheduler& clock = peer->stage_.clock;
    clock.at(peer->owner_.spend(clock.now(), peer->stage_.scenario.costs.message),
             [peer, arrive = std::move(arrive)] {
               if (peer->is_open_) arrive(*peer);
             });
  });
}

void LinkEnd::send(const wire::Message& message) {
  ++stage_.summary.messages;
  const auto peer = peer_.lock();
  if (peer && owner_.is_head != peer->owner_.is_head) ++stage_.summary.head_messages;
  std::string frame = wire::to_frame(message);
  while (!frame.empty()) {
    const size_t size = stage_.scenario.split_reads && stage_.clock.one_in(2)
                            ? 1 + stage_.clock.below(frame.size())
                            : frame.size();
    travel([piece = frame.substr(0, size)](LinkEnd& far) { far.receive(piece); });
    frame.erase(0, size);
  }
}

void LinkEnd::receive(const std::string& bytes) {
  handlers_.heard();
  frames_.feed(bytes);
  for (std::optional<wire::Message> message; is_open_ && (message = frames_.next());)
    handlers_.message(std::move(*message));
  frames_.feed({});
}

void LinkEnd::close() {
  travel([](LinkEnd& far) {
    far.is_open_ = false;
    far.handlers_.closed();
  });
  is_open_ = false;
}

}  // namespace plaunch::sim
