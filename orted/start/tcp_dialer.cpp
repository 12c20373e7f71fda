#include "orted/start/tcp_dialer.hpp"

#include <algorithm>
#include <atomic>

#include "common/sys/name_service.hpp"
#include "common/sys/thread.hpp"

namespace plaunch {
namespace {
// An address that stays silent this long is raced against the next one.
constexpr Millis kHeadStart = 250ms;
}  // namespace

struct TcpDialer::Lookup {
  std::string name;
  uint16_t port = 0;
  AddressFamily family = AddressFamily::any;
  Resolution found;
  std::atomic<bool> finished = false;
};

TcpDialer::TcpDialer(EventLoop& loop, std::string name, uint16_t port, AddressFamily family,
                     Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)), lookup_(std::make_shared<Lookup>()), next_step_(loop) {
  lookup_->name = std::move(name);
  lookup_->port = port;
  lookup_->family = family;
  next_step_.soon([this] { resolve(); });
}

void TcpDialer::resolve() {
  lookup_->found = resolve_digits(lookup_->name, lookup_->port, lookup_->family);
  if (!lookup_->found.addresses.empty()) return on_resolved();
  // A thread for each name, since a look-up cannot be cancelled and one slow name must not delay the rest.
  try {
    lookup_done_.emplace(loop_, [this] {
      if (lookup_->finished) on_resolved();
    });
    start_thread([lookup = lookup_, sender = std::make_shared<Wakeup::Sender>(lookup_done_->sender())] {
      lookup->found = plaunch::resolve(lookup->name, lookup->port, lookup->family);
      lookup->finished = true;
      sender->send();
    });
  } catch (const std::exception& error) {
    handlers_.failed({AttemptFailure::Kind::fatal, formatted("cannot look its name up: {}", error.what())});
  }
}

void TcpDialer::on_resolved() {
  lookup_done_.reset();
  if (lookup_->found.addresses.empty()) {
    return handlers_.failed({AttemptFailure::Kind::unreachable,
                             formatted("the name does not resolve ({})", lookup_->found.error)});
  }
  handlers_.resolved();
  sockets_.reserve(lookup_->found.addresses.size());
  try_next_address();
}

void TcpDialer::try_next_address() {
  const SocketAddress& address = lookup_->found.addresses[sockets_.size()];
  std::unique_ptr<Watched>& slot = sockets_.emplace_back();
  next_step_.cancel();
  Descriptor opened(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!opened || (connect(opened.get(), address.raw(), address.size) != 0 && errno != EINPROGRESS)) {
    return fail_if_none_left(errno);
  }
  send_without_delay(opened.get());
  slot = std::make_unique<Watched>(loop_, std::move(opened));
  slot->when_writable([this, &slot] { on_connect_result(slot); });
  if (sockets_.size() < lookup_->found.addresses.size())
    next_step_.after(kHeadStart, [this] { try_next_address(); });
}

void TcpDialer::on_connect_result(std::unique_ptr<Watched>& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  if (getsockopt(socket->fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  std::unique_ptr<Watched> finished = std::move(socket);
  if (error != 0) return fail_if_none_left(error);
  next_step_.cancel();
  sockets_.clear();
  handlers_.connected(std::move(finished));
}

void TcpDialer::fail_if_none_left(int error) {
  if (sockets_.size() < lookup_->found.addresses.size()) return try_next_address();
  if (std::ranges::any_of(sockets_, [](const auto& socket) { return socket != nullptr; })) return;
  if (error == EMFILE) return handlers_.failed({AttemptFailure::Kind::fatal, error_text(error)});
  handlers_.failed(
      {AttemptFailure::Kind::unreachable, formatted("{} on port {}", error_text(error), lookup_->port)});
}

}  // namespace plaunch
