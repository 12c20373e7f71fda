#include "orted/start/dial_listener.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>

#include "common/link/descriptor_link.hpp"
#include "common/sys/name_service.hpp"
#include "common/values/environment.hpp"
#include "common/wire/greeting.hpp"
#include "orted/start/tls_link.hpp"

namespace plaunch {
namespace {

// Strangers that connect and stay silent are dropped, the oldest first, to make room.
constexpr size_t kMostCallers = 64;
constexpr size_t kLongestSecret = 1024;

/// Our address on the network that leads to srun. Slurm's node names need not resolve.
std::string address_toward(const std::string& peer) {
  std::string address;
  for (const SocketAddress& target : resolve_digits(peer, 9).addresses) {
    // Connecting a datagram socket only chooses a route; nothing is sent.
    const Descriptor probe(socket(target.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (connect(probe.get(), target.raw(), target.size) == 0) address = local_address_of(probe.get()).host();
  }
  return is_loopback(address) ? "" : address;
}

class Listener {
 public:
  explicit Listener(EventLoop& loop)
      : loop_(loop),
        from_srun_(loop, duplicate(STDIN_FILENO)),
        signals_(loop, {SIGTERM, SIGINT, SIGHUP}, [&loop](int) { loop.stop(); }) {
    from_srun_.attach({[this](std::string_view bytes) { read_secret(bytes); },
                       [&loop](const std::string&) { loop.stop(); }});
  }

  std::optional<DialledParent> run() {
    loop_.run();
    return std::move(parent_);
  }

 private:
  void read_secret(std::string_view bytes) {
    if (socket_) return;
    secret_ += bytes;
    if (secret_.size() > kLongestSecret) throw Error("what srun passed on is not plaunch's secret");
    if (!secret_.ends_with('\n')) return;
    secret_.pop_back();
    const Environment environment = own_environment();
    node_name_ = value_of(environment, "SLURMD_NODENAME");
    socket_.emplace(loop_, listen_on_free_port(Reach::everywhere));
    errno = write_all(
        STDOUT_FILENO,
        wire::marked_line(formatted("listening {} {} {}", node_name_, local_address_of(socket_->fd()).port(),
                                    address_toward(value_of(environment, "SLURM_LAUNCH_NODE_IPADDR")))));
    if (errno != 0) throw_errno("cannot tell srun where the daemon listens");
    accept_caller();
  }

  void accept_caller() {
    socket_->when_readable([this] { accept_caller(); });
    Descriptor connection = accept_from(socket_->fd());
    if (!connection && (errno == EMFILE || errno == ENFILE)) {
      if (callers_.empty()) throw_errno("cannot take its parent's call");
      callers_.erase(callers_.begin());
    }
    if (!connection) return;
    send_without_delay(connection.get());
    if (callers_.size() == kMostCallers) callers_.erase(callers_.begin());
    const uint64_t id = ++callers_seen_;
    DialledParent& caller = callers_[id];
    caller = {
        {}, secret_, local_address_of(connection.get()).host(), peer_address_of(connection.get()).host()};
    caller.link =
        std::make_shared<TlsLink>(loop_, std::make_unique<Watched>(loop_, std::move(connection)),
                                  TlsLink::Role::listener, TlsLink::key_for(secret_, node_name_), [this, id] {
                                    parent_ = std::move(callers_.at(id));
                                    loop_.stop();
                                  });
    // The parent says nothing before our hello, so there is no data to lose here.
    caller.link->attach({[](std::string_view) {},
                         [this, id](const std::string&) {
                           loop_.dispose(std::move(callers_.extract(id).mapped().link));
                           parent_.reset();
                         }});
  }

  EventLoop& loop_;
  DescriptorLink from_srun_;
  SignalWatch signals_;
  std::string secret_;
  std::string node_name_;
  std::optional<Watched> socket_;
  std::map<uint64_t, DialledParent> callers_;
  uint64_t callers_seen_ = 0;
  std::optional<DialledParent> parent_;
};

}  // namespace

std::optional<DialledParent> wait_for_parent(EventLoop& loop) { return Listener(loop).run(); }

}  // namespace plaunch
