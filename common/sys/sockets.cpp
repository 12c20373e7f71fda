#include "common/sys/sockets.hpp"
#include "common/sys/blocking.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace plaunch {
namespace {

/// Of the working interfaces that have none of the `unwanted` flags, IPv4 first, without link-local ones.
std::vector<InterfaceAddress> interface_addresses(unsigned unwanted) {
  std::vector<InterfaceAddress> found;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_RUNNING | unwanted)) != IFF_RUNNING) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    SocketAddress address;
    address.size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::memcpy(&address.storage, entry->ifa_addr, address.size);
    if (std::string text = address.host(); !text.starts_with("fe80:"))
      found.push_back({entry->ifa_name, std::move(text)});
  }
  freeifaddrs(list);
  std::stable_partition(found.begin(), found.end(),
                        [](const InterfaceAddress& one) { return !contains(one.address, ":"); });
  return found;
}

bool is_within(const std::string& address, const std::string& range) {
  const size_t slash = range.find('/');
  const int family = contains(address, ":") ? AF_INET6 : AF_INET;
  const auto length = to_number<size_t>(range.substr(slash + 1));
  std::array<uint8_t, sizeof(in6_addr)> own{};
  std::array<uint8_t, sizeof(in6_addr)> network{};
  if (!length || *length > (family == AF_INET ? 32U : 128U) ||
      inet_pton(family, address.c_str(), own.data()) != 1 ||
      inet_pton(family, range.substr(0, slash).c_str(), network.data()) != 1)
    return false;
  for (size_t bit = 0; bit < *length; ++bit) {
    if (((own.at(bit / 8) ^ network.at(bit / 8)) & (0x80U >> bit % 8)) != 0) return false;
  }
  return true;
}

Descriptor tcp_socket() {
  return checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
}

sockaddr_in ipv4_address(in_addr_t host, uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(host)}};
}

Descriptor bind_ipv4(in_addr_t host, uint16_t port) {
  Descriptor result = tcp_socket();
  const sockaddr_in address = ipv4_address(host, port);
  if (bind(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) result.reset();
  return result;
}

/// Of no family, unless `text` is an address.
SocketAddress numeric_address(const std::string& text, uint16_t port) {
  SocketAddress address;
  auto* const v4 = reinterpret_cast<sockaddr_in*>(&address.storage);
  auto* const v6 = reinterpret_cast<sockaddr_in6*>(&address.storage);
  v4->sin_port = htons(port);
  if (inet_pton(AF_INET, text.c_str(), &v4->sin_addr) == 1) v4->sin_family = AF_INET;
  if (inet_pton(AF_INET6, text.c_str(), &v6->sin6_addr) == 1) v6->sin6_family = AF_INET6;
  return address;
}

Descriptor path_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  const Blocking blocking(path);
  path.copy(address.sun_path, path.size());
  Descriptor result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (result && attach(result.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    result.reset();
  return result;
}

}  // namespace

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(raw(), size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string_view host = text.data();
  constexpr std::string_view kMapped = "::ffff:";
  return std::string(host.starts_with(kMapped) && contains(host, ".") ? host.substr(kMapped.size()) : host);
}

uint16_t SocketAddress::port() const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  return ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port);
}

SocketAddress local_address_of(int socket) {
  SocketAddress address;
  getsockname(socket, address.raw(), &address.size);
  return address;
}

SocketAddress peer_address_of(int socket) {
  SocketAddress address;
  getpeername(socket, address.raw(), &address.size);
  return address;
}

bool is_loopback(std::string_view address) {
  return address == "localhost" || address == "::1" ||
         (address.starts_with("127.") && address.find_first_not_of("0123456789.") == std::string_view::npos);
}

Strings own_addresses() {
  Strings addresses;
  for (InterfaceAddress& found : interface_addresses(IFF_LOOPBACK))
    addresses.push_back(std::move(found.address));
  return addresses;
}

std::optional<InterfaceAddress> find_interface(const std::string& name_or_range) {
  for (InterfaceAddress& found : interface_addresses(0)) {
    if (found.name == name_or_range || is_within(found.address, name_or_range)) return std::move(found);
  }
  return std::nullopt;
}

bool is_address_range(const std::string& text) { return is_within(text.substr(0, text.find('/')), text); }

std::string interface_toward(const std::string& address) {
  const SocketAddress peer = numeric_address(address, 1);
  const Descriptor probe(socket(peer.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), peer.raw(), peer.size) != 0) return {};
  const std::string own = local_address_of(probe.get()).host();
  // Listing them costs a tenth of a short job in a pool, and they seldom change.
  thread_local std::vector<InterfaceAddress> known;
  thread_local Instant listed_at;
  const auto find = [&] { return std::ranges::find(known, own, &InterfaceAddress::address); };
  if (find() == known.end() || Clock::now() - listed_at > 5s) {
    known = interface_addresses(0);
    listed_at = Clock::now();
  }
  return find() != known.end() ? find()->name : "";
}

Descriptor bind_port(uint16_t port) {
  Descriptor both(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int off = 0;
  const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (both && setsockopt(both.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0) {
    if (bind(both.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0) return both;
    if (errno == EADDRINUSE) return {};
  }
  return bind_ipv4(INADDR_ANY, port);
}

Descriptor bind_free_port(Reach reach) {
  Descriptor result = reach == Reach::loopback ? bind_ipv4(INADDR_LOOPBACK, 0) : bind_port(0);
  if (!result) throw_errno("cannot get a free port");
  return result;
}

int try_to_connect(const std::string& address, uint16_t port, Millis limit) {
  const SocketAddress peer = numeric_address(address, port);
  const Descriptor probe(socket(peer.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval time{limit.count() / 1000, limit.count() % 1000 * 1000};
  if (!probe || setsockopt(probe.get(), SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time) != 0) return errno;
  if (connect(probe.get(), peer.raw(), peer.size) == 0) return 0;
  return errno == EINPROGRESS ? ETIMEDOUT : errno;
}

Descriptor hold_name(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor result = checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  if (bind(result.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) result.reset();
  return result;
}

Descriptor listen_on_free_port(Reach reach) {
  Descriptor result = bind_free_port(reach);
  if (listen(result.get(), SOMAXCONN) != 0) throw_errno("cannot listen on a port");
  return result;
}

Descriptor accept_from(int listener) { return Descriptor(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); }

Descriptor connect_to_loopback(uint16_t port) {
  Descriptor result = tcp_socket();
  const sockaddr_in address = ipv4_address(INADDR_LOOPBACK, port);
  if (connect(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno(formatted("cannot connect to local port {}", port));
  }
  send_without_delay(result.get());
  return result;
}

void send_without_delay(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Descriptor listen_on_path(const std::string& path) {
  Descriptor result = path_socket(path, bind);
  if (result && listen(result.get(), SOMAXCONN) != 0) result.reset();
  return result;
}

Descriptor connect_to_path(const std::string& path) { return path_socket(path, connect); }

std::optional<pid_t> local_peer_of_this_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != getuid())
    return std::nullopt;
  return peer.pid;
}

}  // namespace plaunch
