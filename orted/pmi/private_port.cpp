#include "orted/pmi/private_port.hpp"

#include "common/sys/sockets.hpp"
#include "orted/pmi/peer_user.hpp"

namespace plaunch {

PrivatePort::PrivatePort(EventLoop& loop, std::function<void(Descriptor)> on_connection,
                         std::function<void(int)> on_error)
    : listener_(loop, listen_on_free_port(Reach::loopback)),
      on_connection_(std::move(on_connection)),
      on_error_(std::move(on_error)) {
  listener_.when_readable([this] { accept(); });
}

uint16_t PrivatePort::number() const { return local_address_of(listener_.fd()).port(); }

void PrivatePort::accept() {
  Descriptor connection = accept_from(listener_.fd());
  if (!connection && (errno == EMFILE || errno == ENFILE)) return on_error_(errno);
  listener_.when_readable([this] { accept(); });
  if (!connection || !peer_is_this_user(connection.get())) return;
  send_without_delay(connection.get());
  on_connection_(std::move(connection));
}

}  // namespace plaunch
