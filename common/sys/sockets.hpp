#pragma once

#include <sys/socket.h>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* raw() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage); }
  std::string host() const;
  uint16_t port() const;
};

SocketAddress local_address_of(int socket);
SocketAddress peer_address_of(int socket);
bool is_loopback(std::string_view address);
/// The numeric addresses of this machine's working interfaces, IPv4 first, without loopback or link-local.
Strings own_addresses();

struct InterfaceAddress {
  std::string name;
  std::string address;
};
/// By name or by a range such as 10.0.0.0/8, among those that are up. IPv4 comes first.
std::optional<InterfaceAddress> find_interface(const std::string& name_or_range);
/// The interface that traffic to this numeric address leaves by. Empty if there is no route. It sends
/// nothing.
std::string interface_toward(const std::string& address);
/// Whether it is an address with a prefix length.
bool is_address_range(const std::string& text);

enum class Reach { loopback, everywhere };
/// A TCP socket on a free port, not yet listening.
Descriptor bind_free_port(Reach reach);
/// The same on that port of every address. Empty, with errno set, if it is taken.
Descriptor bind_port(uint16_t port);
Descriptor listen_on_free_port(Reach reach);
/// Empty when no connection waits.
Descriptor accept_from(int listener);
Descriptor connect_to_loopback(uint16_t port);
/// Blocks for at most `limit`. Returns 0 or the errno value.
int try_to_connect(const std::string& address, uint16_t port, Millis limit);
void send_without_delay(int socket);

/// Both are empty, with errno set, on failure. Neither waits for the peer.
Descriptor listen_on_path(const std::string& path);
Descriptor connect_to_path(const std::string& path);
/// Holds a name, among the processes of this network namespace, until it is closed. Empty if it is taken.
Descriptor hold_name(const std::string& name);
/// The process at the other end, if it is this user's. It is 0 if it is in another PID namespace.
std::optional<pid_t> local_peer_of_this_user(int socket);

}  // namespace plaunch
